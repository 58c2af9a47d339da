"""Three hosts that are reached over SSH and each have their own engine, and the workload spread over them."""

import contextlib
import io
import json
import shlex
import shutil
import tarfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tests.equipment.lab.hosts import USER_ID, Host, Lab
from tests.support.sandbox import Sandbox

from .harness import Bench
from .peers.tool import Missing
from .workload import DRAIN, OPERATOR_KEY, Workload

HOSTS = ("host1", "host2", "host3")
ROBOT, TAG, NEXT_IMAGE = "rap-1", "binabik-brain:latest", "binabik-brain:next"
_IMAGES = {
    TAG: {"standin": "brain", "env": {"STANDIN_DRAIN": str(DRAIN)}},
    NEXT_IMAGE: {"standin": "brain", "env": {"STANDIN_DRAIN": str(DRAIN), "BUILD": "next"}},
    "binabik-brain-memory:latest": {"standin": "memory"},
}
_ASK = f"""
import json, sys, urllib.request as web
asks = (web.Request(f"http://127.0.0.1:{{port}}/api/standin", headers={{"X-Operator-Key": "{OPERATOR_KEY}"}})
        for port in sys.argv[1:])
print(json.dumps([json.load(web.urlopen(ask)) for ask in asks]))
"""


@contextlib.contextmanager
def three_hosts(bench: Bench) -> Iterator[Lab]:
    if not shutil.which("mmdebstrap"):
        raise Missing("hosts are built with mmdebstrap, which `make test` installs")
    lab = Lab(bench.client, "bench")
    try:
        lab.destroy()
        lab.create([Host(name, images=_IMAGES, robots=[ROBOT]) for name in HOSTS])
        yield lab
    finally:
        lab.destroy()


def connection(lab: Lab) -> dict[str, str]:
    options = shlex.join(["-F", str(lab.directory / "ssh_config")])
    return {"ansible_ssh_common_args": options, "ansible_python_interpreter": "/usr/bin/python3"}


class SpreadWorkload(Workload):
    """The sandbox lends its robot, its prefix and its paths, which are then paths on each host."""

    is_local = False

    def __init__(self, host: Sandbox, size: int, lab: Lab) -> None:
        super().__init__(host, size)
        self._lab, self.image = lab, TAG
        self.connections = {name: connection(lab) for name in HOSTS[:size]}

    def _output(self, name: str, *command: object) -> str:
        status, output = self._lab.container(name).exec_run(list(map(str, command)))
        if status:
            raise OSError(output.decode())
        return str(output.decode())

    def _ids_on(self, name: str) -> Mapping[str, str]:
        lines = self._output(name, "docker", "ps", "--all", "--format={{.Names}} {{.ID}}").splitlines()
        return {container.removeprefix(self.host.prefix): id_ for container, id_ in map(str.split, lines)}

    def ids(self) -> dict[str, str]:
        return {brain: id_ for name in self.connections for brain, id_ in self._ids_on(name).items()}

    def truths(self, name: str, ports: Sequence[int]) -> list[dict[str, Any]]:
        return list(json.loads(self._output(name, "python3", "-c", _ASK, *ports)))

    def give_program(self, command: list[str]) -> list[str]:
        if len(command) > 1:
            raise Missing("a plugin of the docker command cannot be copied to the hosts")
        self.host.shared.mkdir(parents=True, exist_ok=True)
        return [shutil.copy(shutil.which(command[0]) or command[0], self.host.shared)]

    def deliver(self) -> None:
        def own(entry: tarfile.TarInfo) -> tarfile.TarInfo:
            entry.uid, entry.gid, entry.uname, entry.gname = USER_ID, USER_ID, "", ""
            return entry

        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w") as archive:
            archive.add(self.directory, recursive=False, filter=own)
            if (shared := Path(self.host.shared)).exists():
                archive.add(shared, filter=own)
        for name in self.connections:
            self._lab.container(name).put_archive("/", packed.getvalue())

    def clear(self) -> None:
        for name in self.connections:
            if ids := self._ids_on(name):
                self._output(name, "docker", "rm", "--force", *ids.values())
