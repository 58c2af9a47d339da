import pytest

from tests.equipment.emulators.google.fixtures import cloud  # noqa: F401


@pytest.fixture
def tailnet(host, tailscale, robot):
    """The fake Tailscale, where each robot's name leads to the stand-in robot."""
    tailscale.node.peers = {"rap-1": robot, "lab-pc": robot}
    host.environ["BRAIN_TAILSCALE_SOCKET"] = str(tailscale.path)
    return tailscale
