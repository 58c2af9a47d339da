import pytest

from tests.equipment.emulators.google.fixtures import cloud, google_store  # noqa: F401


@pytest.fixture
def store(cloud):  # noqa: F811
    return google_store(cloud)
