import pytest

from tests.emulators.google.fixtures import cloud  # noqa: F401
from tests.support.relay import relay


@pytest.fixture(autouse=True)
def _brains_reach_the_emulator(host, cloud):  # noqa: F811
    with relay(host.shared, cloud.rest_url):
        yield
