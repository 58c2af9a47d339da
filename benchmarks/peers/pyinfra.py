"""pyinfra: a directory, a file and a container for each brain, with no readiness check."""

import shlex
from typing import Any

from ..harness import Action, run
from ..workload import Workload
from . import install
from .tool import Tool

_DEPLOY = """
import io
from pyinfra import host
from pyinfra.operations import docker, files

for brain in host.data.brains:
    files.directory(path=brain["data"])
    files.put(src=io.StringIO(brain["secrets_text"]), dest=brain["secrets_file"], mode="600")
    docker.container(
        container=brain["name"],
        image=brain["image"],
        ports=[brain["publish"]],
        volumes=brain["volumes"],
        env_vars=[*map("=".join, brain["env"].items()), *brain["secrets_text"].split()],
        labels=list(map("=".join, brain["labels"].items())),
        restart_policy="unless-stopped",
    )
"""


class Pyinfra(Tool):
    name = "pyinfra"
    steps = ("create", "noop")

    def __init__(self) -> None:
        self._bin, self.version = install.from_pypi("pyinfra")

    def prepare(self, workload: Workload) -> Action:
        workload.give_shared_files()
        directory, hosts = workload.directory, []
        for name, brains in workload.shares().items():
            data = {"brains": workload.containers(brains), **_ssh_data(workload.connections[name])}
            hosts.append(("@local" if workload.is_local else name, data))
        (directory / "inventory.py").write_text(f"hosts = {hosts!r}")
        (directory / "deploy.py").write_text(_DEPLOY)
        return lambda: run([self._bin / "pyinfra", "-y", "inventory.py", "deploy.py"], directory)


def _ssh_data(connection: dict[str, Any]) -> dict[str, str]:
    if "ansible_ssh_common_args" not in connection:
        return {}
    _, config = shlex.split(connection["ansible_ssh_common_args"])
    # paramiko does not know HostKeyAlias, so it learns the lab's key by itself.
    return {"ssh_config_file": config, "ssh_strict_host_key_checking": "accept-new"}
