"""Compose, alone and from a playbook. Neither waits for readiness or can undo a change."""

import json
from pathlib import Path

from tests.support.playbooks import playbook_command

from ..harness import Action, run
from ..workload import STOP_TIMEOUT, Brain, Workload
from . import install
from .tool import Tool

_UP = ("up", "--detach", "--pull", "never")


class Compose(Tool):
    name = "compose"
    over_ssh = False

    def __init__(self) -> None:
        self._command, self.version = install.compose()

    def prepare(self, workload: Workload) -> Action:
        workload.give_shared_files()
        workload.give_own_files()
        project = _write_project(workload, workload.brains)
        return lambda: run([*self._command, "--file", project, *_UP], workload.directory)


class ComposePlaybook(Compose):
    name = "compose-playbook"
    over_ssh = True

    def prepare(self, workload: Workload) -> Action:
        workload.give_shared_files()
        workload.give_own_files()
        common = {"project": workload.host.shared, "up": [*workload.give_program(self._command), *_UP]}
        inventory = workload.inventory(lambda brains: {**common, "source": _write_project(workload, brains)})
        command = playbook_command(Path(__file__).with_name("compose_playbook.yml"), inventory)
        return lambda: run(command, workload.directory)


def _write_project(workload: Workload, brains: list[Brain]) -> Path:
    services = {
        brain["name"]: {
            "container_name": brain["name"],
            "image": brain["image"],
            "environment": brain["env"],
            "env_file": brain["secrets_file"],
            "labels": brain["labels"],
            "ports": [brain["publish"]],
            "volumes": brain["volumes"],
            "network_mode": "bridge",
            "restart": "unless-stopped",
            "stop_grace_period": f"{STOP_TIMEOUT}s",
        }
        for brain in workload.containers(brains)
    }
    path = workload.directory / f"compose-{brains[0].name}.yaml"
    path.write_text(json.dumps({"name": f"{workload.host.prefix}up", "services": services}))
    return path
