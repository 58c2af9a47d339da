from tests.emulators.google.fixtures import cloud  # noqa: F401
