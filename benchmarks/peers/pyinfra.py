"""pyinfra: a directory, a file and a container for each brain, with no readiness check."""

import json

from ..harness import Action, run
from ..workload import Workload
from . import install
from .tool import Tool

_DEPLOY = """
import io, json
from pyinfra.operations import docker, files

for brain in json.load(open("brains.json")):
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
        directory = workload.host.directory
        (directory / "brains.json").write_text(json.dumps(workload.containers()))
        (directory / "deploy.py").write_text(_DEPLOY)
        return lambda: run([self._bin / "pyinfra", "-y", "@local", "deploy.py"], directory)
