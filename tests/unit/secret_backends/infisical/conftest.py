import pytest

from ansible_collections.binabik.brain.plugins.module_utils._secret_backends.infisical import client
from tests.equipment.emulators.infisical.server import InfisicalEmulator


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(client, "RETRY_PAUSES", (0.001, 0.001, 0.001))
    monkeypatch.setattr(client, "REPLICA_PAUSES", (0.001,) * 4, raising=False)


@pytest.fixture
def server():
    """A current server on a paid plan, whose project `fleet` is too new for privileges."""
    with InfisicalEmulator() as emulator:
        emulator.add_project("fleet")
        yield emulator
