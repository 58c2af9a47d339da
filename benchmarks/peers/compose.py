"""Compose, alone and from a playbook. Neither waits for readiness or can undo a change."""

import json
from pathlib import Path

from tests.support.playbooks import playbook_command, write_inventory

from ..harness import Action, run
from ..workload import STOP_TIMEOUT, Workload
from . import install
from .tool import Tool


class Compose(Tool):
    name = "compose"

    def __init__(self) -> None:
        command, self.version = install.compose()
        self._up = [*command, "up", "--detach", "--pull", "never"]

    def prepare(self, workload: Workload) -> Action:
        workload.give_shared_files()
        workload.give_own_files()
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
            for brain in workload.containers()
        }
        directory = workload.host.directory
        (directory / "compose.yaml").write_text(json.dumps({"name": f"{workload.host.prefix}up", "services": services}))
        return lambda: run(self._up, directory)


class ComposePlaybook(Compose):
    name = "compose-playbook"
    steps = ("create", "noop")

    def prepare(self, workload: Workload) -> Action:
        super().prepare(workload)
        host = workload.host
        inventory = write_inventory(host.directory, {"source": host.directory, "project": host.shared, "up": self._up})
        command = playbook_command(Path(__file__).with_name("compose_playbook.yml"), inventory)
        return lambda: run(command, host.directory)
