"""The companion systems' part in a sequence: their clients, and what operators do to them."""

import contextlib
import re

import docker

from tests.soak.sequences.host import Finding
from tests.soak.sequences.model import Dataset, Place, post
from tests.soak.sequences.operations import draw_fault, require_serving
from tests.soak.sequences.team import inventory_text

_EVENTS = {"create": 3, "update": 3, "kill": 2, "die": 3, "start": 3, "destroy": 3, "rename": 1}


class Companion(Dataset):
    # Each image setting with its versions. The first is installed, and the second always works.
    images: dict
    # The versions that destroy data before they fail.
    harmful: tuple

    def __init__(self, name, host):
        super().__init__(name, host)
        self.port = host.sandbox.spare_port()
        self.secrets = host.sandbox.root / "secrets" / name
        self.versions = {setting: versions[0] for setting, versions in self.images.items()}
        self.archives = []

    def post(self, path, body, token):
        if any(container.port == self.port for container in self.host.serving()):
            return post(self.port, path, body, {"Authorization": f"Bearer {token}"}, timeout=10)
        return None


class V42(Companion):
    images = {  # noqa: RUF012
        "image": ("v42-1", "v42-2", "v42-2", "v42-stumbles", "v42-crashes"),
        "postgres_image": ("postgres", "postgres"),
    }
    harmful = ("v42-crashes",)
    # The stand-in starts psql for each query.
    pause = 1.5
    _served = frozenset()

    def send(self, row):
        token = re.search(r"BRAIN_V42_TOKEN=['\"]?([^'\"\n]+)", (self.secrets / "clients/soak.env").read_text())[1]
        if reply := self.post("/mcp", {"note": str(row)}, token):
            self._served = {int(note) for note in reply["notes"]}
        return reply is not None

    def places(self, rows):
        if rows <= self._served:
            return {"in use": Place(self._served, 0)}
        # Between a harmful migration and its undo, the notes are only in a dump.
        if self.host.has_unfinished_work():
            return None
        with contextlib.suppress(docker.errors.APIError):
            if names := self._query("postgres", "SELECT datname FROM pg_database WHERE datname LIKE 'brain%'"):
                return {name: Place(set(map(int, self._query(name, "SELECT text FROM notes"))), 0) for name in names}
        return None

    def _query(self, database, statement):
        container = self.host.sandbox.container("v42.postgres")
        status, output = container.exec_run(["psql", "-AtU", "brain", "-d", database, "-c", statement])
        return [] if status else output.decode().split()


class Agentibrain(Companion):
    images = {  # noqa: RUF012
        "api_image": ("api-1", "api-2", "api-1", "api-wrecks"),
        "ops_image": ("ops-1", "ops-2", "ops-broken"),
    }
    harmful = ("api-wrecks",)
    pause = 0.5

    def send(self, row):
        return self.post("/marker", {"text": str(row)}, (self.secrets / "api-token").read_text().strip()) is not None


class CompanionOperations:
    def __init__(self, operations, tags):
        self._operations, self.host, self.dice, self._tags = operations, operations.host, operations.dice, tags
        self.systems = [
            self.host.add(V42("brain_v42", self.host)),
            self.host.add(Agentibrain("agentibrain", self.host)),
        ]

    def weights(self):
        return {self.upgrade: 14, self.deploy: 4, self.back_up_or_restore: 8, self.use_docker: 14}

    def _playbook(self, name, systems, *arguments, fault=None):
        variables = self.host.variables(**self._operations.team.settings) | {"brain_v42_clients": ["soak"]}
        for system in self.systems:
            variables[f"{system.name}_port"] = system.port
            variables |= {f"{system.name}_{setting}": self._tags[each] for setting, each in system.versions.items()}
        inventory = self.host.scratch / "companions.json"
        inventory.write_text(inventory_text(variables, *(f"{system.name}_hosts" for system in systems)))
        note = ", ".join(version for system in systems for version in system.versions.values())
        for system in systems:
            system.may_be_rewound |= name != "backup" and not set(system.versions.values()).isdisjoint(system.harmful)
        return self.host.playbook(name, inventory, *arguments, note=note, fault=fault)

    def _fault(self):
        return draw_fault(self.dice, events=_EVENTS)

    def install(self):
        if self._operations.following_advice(lambda: self._playbook("site", self.systems)).rc:
            raise Finding("site did not bring the companions up")
        for system in self.systems:
            require_serving(system)

    def upgrade(self):
        system = self.dice.choice(self.systems)
        system.versions = {setting: self.dice.choice(versions[1:]) for setting, versions in system.images.items()}
        self._playbook("site", [system], fault=self._fault())

    def deploy(self):
        self._playbook("site", [self.dice.choice(self.systems)])

    def back_up_or_restore(self):
        system = self.dice.choice(self.systems)
        if system.archives and self.dice.random() < 0.7:
            system.may_be_rewound = True
            variables = (f"-ebrain_restore_system={system.name}", f"-ebrain_restore_archive={system.archives[-1]}")
            self._playbook("restore", [system], *variables, fault=self._fault())
        else:
            self._playbook("backup", [system])
            system.archives = sorted(self.host.sandbox.shared.glob(f"backups/*{system.name}*.tar"))

    def use_docker(self):
        containers = self.host.containers()
        if names := [name for name in containers if name.startswith(("v42.", "agentibrain."))]:
            self._operations.use_docker_on(self.dice.choice(names), containers)

    def heal(self):
        for system in self.systems:
            system.versions = {setting: versions[1] for setting, versions in system.images.items()}
        self.install()
