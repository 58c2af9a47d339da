import pytest

from tests.equipment.emulators.google.fixtures import cloud, identity_settings  # noqa: F401
from tests.support.relay import relay


@pytest.fixture(autouse=True)
def _brains_reach_the_emulator(host, cloud):  # noqa: F811
    with relay(host.shared, cloud.rest_url):
        yield


@pytest.fixture
def brain(cloud, robot):  # noqa: F811
    return {"name": "a", "robot": robot, "robot_id": "rap-1", "memory": "none", "identity": identity_settings(cloud)}
