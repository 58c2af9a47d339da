"""Short ways to drive the Infisical store against its emulator."""

from dataclasses import replace

from ansible_collections.binabik.brain.plugins.module_utils._operations.identity.credentials import DeployResult
from ansible_collections.binabik.brain.plugins.module_utils._operations.identity.directory_storage import (
    DirectoryStorage,
)
from ansible_collections.binabik.brain.plugins.module_utils._secret_backends.infisical.store import InfisicalStore
from ansible_collections.binabik.brain.plugins.module_utils._secret_backends.interface import Location
from ansible_collections.binabik.brain.plugins.module_utils._settings.identity import parse_identity


def identity(server, name="acme", robot_id="rap-1", **keys):
    raw = {"store": "infisical", "url": server.url, "project": "fleet", **keys}
    parsed, faults = parse_identity(raw, name=name, robot_id=robot_id)
    assert not faults
    return parsed


def store(server, project="fleet", operator_auth=None):
    return InfisicalStore(Location("infisical", project, server.url), operator_auth or {"token": server.token})


def ensure(server, *identities, owner="lab1", check=False, **options):
    return store(server, identities[0].project).ensure(identities, owner=owner, check=check, **options)


def provision(server, wanted=None):
    """An account with its credential listed, and that credential."""
    wanted = wanted or identity(server)
    credential = store(server, wanted.project).mint(ensure(server, wanted)[0])
    return ensure(server, wanted)[0], credential


def grant_role(server, account, role, project="fleet"):
    """What an administrator might do by hand."""
    roles = server.project(project).members.setdefault(server.identity(account).id, [])
    roles.append({"role": role, "isTemporary": False})


class OneBrain(DirectoryStorage):
    """Real credential files, and in place of the container of `acme`, a copy of the entries it was started with."""

    def __init__(self, directory):
        super().__init__(directory, "lab1")
        self.entries, self.failure = {}, ""
        self.before_step = lambda: None

    @property
    def secret(self):
        return self.entries["INFISICAL_CLIENT_SECRET"]

    def read(self, names):
        self.before_step()
        return replace(super().read(names), containers={"acme": list(self.entries.values())})

    def write(self, updates):
        self.before_step()
        return super().write(updates)

    def deploy(self, names, *, emergency):
        self.before_step()
        if not self.failure:
            self.entries = dict(super().read(names).instances["acme"].entries)
        return DeployResult(failure=self.failure)
