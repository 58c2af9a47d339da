"""What tests need around the emulator. Import `cloud` into a conftest.py to have it as a fixture."""

import json
from dataclasses import replace

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._secret_backends.google.project import key_client
from ansible_collections.binabik.brain.plugins.module_utils._secret_backends.google.store import GoogleStore
from ansible_collections.binabik.brain.plugins.module_utils._secret_backends.interface import Location
from ansible_collections.binabik.brain.plugins.module_utils._settings.identity import parse_identity

from .server import google_emulator


@pytest.fixture
def cloud():
    with google_emulator() as emulated:
        yield emulated


def identity_settings(cloud, **more):
    """An instance's `identity:` mapping."""
    return {"store": "google", "project": cloud.project, "url": cloud.url, **more}


def identity(cloud, name, robot_id=None, kind="brain", **more):
    parsed, faults = parse_identity(identity_settings(cloud, **more), name=name, robot_id=robot_id or f"rap-{name}")
    assert not faults
    return replace(parsed, kind=kind)


def google_store(cloud):
    """A store that waits on the emulator's clock."""
    return GoogleStore(Location("google", cloud.project, cloud.url), {"token": cloud.token}, sleep=cloud.sleep)


def read_secret(cloud, key_file, secret_id):
    """Read as a brain does: with Google's SDK and a key file's text."""
    with key_client(cloud.url, json.loads(key_file)) as client:
        name = f"projects/{cloud.project}/secrets/{secret_id}/versions/latest"
        return client.access_secret_version(name=name, retry=None, timeout=60).payload.data.decode()


def key_material(cloud):
    """Strings that no output may contain: the token, and a line of each private key."""
    return [cloud.token, *(pem.splitlines()[5] for pem in cloud.private_keys)]
