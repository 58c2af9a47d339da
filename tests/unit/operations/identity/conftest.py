from tests.equipment.emulators.google.fixtures import cloud  # noqa: F401
