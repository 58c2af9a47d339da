"""Fixtures and rules for all tests."""

import getpass
import os
import signal
import tempfile
from pathlib import Path

import docker
import hypothesis
import pytest

from tests.equipment.standins.images import build
from tests.equipment.standins.tailscale import FakeTailscale, Node
from tests.support.parts import missing
from tests.support.sandbox import Sandbox

# Google's libraries would otherwise look for a metadata server.
os.environ["NO_GCE_CHECK"] = "true"

# A shell's background job and nohup ignore these, and the commands that tests interrupt would inherit that.
for _number in (signal.SIGINT, signal.SIGHUP):
    if signal.getsignal(_number) is signal.SIG_IGN:
        signal.signal(_number, lambda *_: None)

hypothesis.settings.register_profile(
    "quick",
    max_examples=50,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("quick")

_ENGINE_TESTS = Path(__file__).parent / "engine"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(_ENGINE_TESTS) or "docker_client" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.engine)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _no_skips_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _no_skips_in_ci((yield))


def _no_skips_in_ci(report):
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("CI") == "true":
        report.outcome, report.longrepr = "failed", f"CI may skip nothing. {report.longrepr[-1]}"
    return report


@pytest.fixture(autouse=True)
def _engine_if_marked(request):
    if request.node.get_closest_marker("engine"):
        request.getfixturevalue("docker_client")


@pytest.fixture(scope="session")
def docker_client():
    try:
        client = docker.from_env(timeout=240)
    except docker.errors.DockerException as error:
        missing(f"a Docker engine ({error})")
    yield client
    client.close()


@pytest.fixture(scope="session")
def images(docker_client):
    return build(docker_client)


@pytest.fixture(scope="session")
def new_host(docker_client, images, tmp_path_factory):
    """Makes sandboxes for `with` blocks: a second host, or one that a module's tests share."""
    return lambda: Sandbox(docker_client, images, tmp_path_factory.mktemp("host"))


@pytest.fixture
def host(new_host):
    with new_host() as sandbox:
        yield sandbox


@pytest.fixture(scope="session")
def robot(new_host):
    """The address of a robot that all tests share. One that is to be stopped comes from `host.start_robot`."""
    with new_host() as sandbox:
        yield sandbox.start_robot()[1]


@pytest.fixture
def tailscale():
    """A fake tailscaled whose operator is the account that runs the tests."""
    # A socket's path must be short, which pytest's own directories are not.
    with (
        tempfile.TemporaryDirectory() as directory,
        FakeTailscale(Path(directory, "tailscaled.sock"), Node(operator=getpass.getuser())) as fake,
    ):
        yield fake
