import pytest

from tests.support.simulated import SimulatedHost


@pytest.fixture
def sim(tmp_path):
    return SimulatedHost(tmp_path)
