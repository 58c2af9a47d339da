import pytest


@pytest.fixture
def brains(robot):
    """Makes instances on the shared robot. With no memory unless asked, which saves a container."""

    def make(*names, **settings):
        return [{"name": name, "robot": robot, "robot_id": name, "memory": "none", **settings} for name in names]

    return make
