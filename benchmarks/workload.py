"""The job that every tool is given: brains that each have a data directory, a secrets file and a port."""

import json
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from tests.support.sandbox import Sandbox
from tests.support.waiting import wait_for
from tests.support.web import call

STEPS = {
    "create": "create all",
    "noop": "nothing to do",
    "one": "change one",
    "all": "change all",
    "image": "new image",
}
OPERATOR_KEY = "operator-key-for-benchmarks"
STOP_TIMEOUT = 30
DRAIN = 1
_MANIFEST = {
    "servers": [
        {"name": "r1-abstraction", "url": "http://${ROBOT_HOST}:9220/sse", "blocking": ["move"]},
        {"name": "grasp", "url": "http://${ROBOT_HOST}:9210/sse", "blocking": ["grasp"]},
    ]
}


@dataclass
class Brain:
    name: str
    port: int
    revision: int = 0

    @property
    def secrets(self) -> dict[str, str]:
        return {"ANTHROPIC_API_KEY": f"key-of-{self.name}-revision-{self.revision}"}

    @property
    def secrets_text(self) -> str:
        return "".join(f"{key}={value}\n" for key, value in self.secrets.items())


class Workload:
    """On this machine."""

    is_local = True

    def __init__(self, host: Sandbox, size: int) -> None:
        self.host = host
        self.directory: Path = host.directory
        # By host name, how Ansible gets there.
        self.connections: dict[str, dict[str, Any]] = {
            "sandbox": {"ansible_connection": "local", "ansible_python_interpreter": sys.executable}
        }
        self.brains = [Brain(f"b{number}", host.port_base + number) for number in range(size)]
        self.image = host.variant(drain=DRAIN)
        self.robot, self.robot_address = host.start_robot()

    def advance(self, step: str) -> list[Brain]:
        """Change what is wanted, and return the brains that should get new containers."""
        affected = {"noop": [], "one": self.brains[:1]}.get(step, self.brains)
        if step == "image":
            self.image = self.host.variant(drain=DRAIN)
        else:
            for brain in affected:
                brain.revision += 1
        return affected

    def verify(self, affected: list[Brain], ids_before: dict[str, str]) -> None:
        """Wait until each brain serves with the wanted key, and check that no other container was replaced."""
        for name, brains in self.shares().items():
            wait_for(partial(self._all_serve, name, brains), f"every brain on {name} to serve its key")
        replaced = {name for name, found in self.ids().items() if ids_before.get(name) != found}
        if replaced != {brain.name for brain in affected}:
            raise RuntimeError(f"expected {len(affected)} new containers, and found {sorted(replaced)}")

    def _all_serve(self, name: str, brains: Sequence[Brain]) -> bool:
        truths = zip(brains, self.truths(name, [brain.port for brain in brains]), strict=True)
        return all(brain.secrets.items() <= truth["keys"].items() and truth["streams"] for brain, truth in truths)

    def truths(self, name: str, ports: Sequence[int]) -> list[dict[str, Any]]:
        """What the stand-in at each port of one host says of itself."""
        return [call(port, "/api/standin", headers={"X-Operator-Key": OPERATOR_KEY}).body for port in ports]

    def ids(self) -> dict[str, str]:
        return dict(self.host.ids())

    def shares(self) -> dict[str, list[Brain]]:
        """The brains of each host."""
        return {name: self.brains[start :: len(self.connections)] for start, name in enumerate(self.connections)}

    def inventory(self, variables: Callable[[list[Brain]], Mapping[str, Any]]) -> Path:
        """Write an Ansible inventory in which each host has the variables for its brains."""
        hosts = {name: {**self.connections[name], **variables(brains)} for name, brains in self.shares().items()}
        path = self.directory / "inventory.json"
        path.write_text(json.dumps({"brain_hosts": {"hosts": hosts}}, default=str))
        return path

    def settings(self, brains: Sequence[Brain]) -> dict[str, Any]:
        """The job as the collection's settings."""
        common = {"robot": self.robot_address, "manifest": "bench", "memory": "none"}
        return {
            "image": self.image,
            "secret_env": {"OPERATOR_KEY": OPERATOR_KEY},
            "manifests": {"bench": _MANIFEST},
            "instance_secrets": {brain.name: brain.secrets for brain in brains},
            "instances": [{"name": b.name, "robot_id": b.name, "port": b.port, **common} for b in brains],
        }

    def containers(self, brains: Sequence[Brain]) -> list[dict[str, Any]]:
        """The same job for the peers."""
        shared = self.host.shared
        return [
            {
                "name": self.host.prefix + brain.name,
                "image": self.image,
                "port": brain.port,
                "publish": f"127.0.0.1:{brain.port}:8000",
                "data": f"{shared}/brain/{brain.name}",
                "secrets_file": f"{shared}/{brain.name}.env",
                "secrets_text": brain.secrets_text,
                "env": {"OPERATOR_KEY": OPERATOR_KEY, "ROBOT_ID": brain.name, "ROBOT_HOST": self.robot_address},
                "labels": {"binabik.prefix": self.host.prefix},
                "volumes": [
                    f"{shared}/brain/{brain.name}:/app/data",
                    f"{shared}/pricing:/app/config/pricing",
                    f"{shared}/robot.yaml:/app/config/robot.yaml:ro",
                ],
            }
            for brain in brains
        ]

    def give_shared_files(self) -> None:
        """Peers get these without being timed."""
        (self.host.shared / "pricing").mkdir(parents=True, exist_ok=True)
        (self.host.shared / "robot.yaml").write_text(json.dumps(_MANIFEST))

    def give_own_files(self) -> None:
        """The same, for peers that cannot write files at all."""
        for container in self.containers(self.brains):
            Path(container["data"]).mkdir(parents=True, exist_ok=True)
            Path(container["secrets_file"]).write_text(container["secrets_text"])

    def give_program(self, command: list[str]) -> list[str]:
        """The command that runs one of this machine's programs on the hosts."""
        return command

    def deliver(self) -> None:
        """Get what was given to the hosts, before the clock starts."""


def is_ready(port: int) -> bool:
    return bool(call(port, "/api/readyz").body["status"] == "ready")
