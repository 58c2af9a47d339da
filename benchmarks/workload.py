"""The job that every tool is given: brains that each have a data directory, a secrets file and a port."""

import json
from dataclasses import dataclass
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
_DRAIN = 1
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
    def __init__(self, host: Sandbox, size: int) -> None:
        self.host = host
        self.brains = [Brain(f"b{number}", host.port_base + number) for number in range(size)]
        self.image = host.variant(drain=_DRAIN)
        self.robot, self.robot_address = host.start_robot()

    def advance(self, step: str) -> list[Brain]:
        """Change what is wanted, and return the brains that should get new containers."""
        affected = {"noop": [], "one": self.brains[:1]}.get(step, self.brains)
        if step == "image":
            self.image = self.host.variant(drain=_DRAIN)
        else:
            for brain in affected:
                brain.revision += 1
        return affected

    def verify(self, affected: list[Brain], ids_before: dict[str, str]) -> None:
        """Wait until each brain serves with the wanted key, and check that no other container was replaced."""
        for brain in self.brains:
            wait_for(lambda brain=brain: _serves(brain), f"{brain.name} to serve its key")
        replaced = {name for name, found in self.host.ids().items() if ids_before.get(name) != found}
        if replaced != {brain.name for brain in affected}:
            raise RuntimeError(f"expected {len(affected)} new containers, and found {sorted(replaced)}")

    def settings(self) -> dict[str, Any]:
        """The job as the collection's settings."""
        common = {"robot": self.robot_address, "manifest": "bench", "memory": "none"}
        return {
            "image": self.image,
            "secret_env": {"OPERATOR_KEY": OPERATOR_KEY},
            "manifests": {"bench": _MANIFEST},
            "instance_secrets": {brain.name: brain.secrets for brain in self.brains},
            "instances": [{"name": b.name, "robot_id": b.name, "port": b.port, **common} for b in self.brains],
        }

    def containers(self) -> list[dict[str, Any]]:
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
            for brain in self.brains
        ]

    def give_shared_files(self) -> None:
        """Peers get these without being timed."""
        (self.host.shared / "pricing").mkdir(parents=True, exist_ok=True)
        (self.host.shared / "robot.yaml").write_text(json.dumps(_MANIFEST))

    def give_own_files(self) -> None:
        """The same, for peers that cannot write files at all."""
        for container in self.containers():
            Path(container["data"]).mkdir(parents=True, exist_ok=True)
            Path(container["secrets_file"]).write_text(container["secrets_text"])


def is_ready(port: int) -> bool:
    return bool(call(port, "/api/readyz").body["status"] == "ready")


def _serves(brain: Brain) -> bool:
    truth = call(brain.port, "/api/standin", headers={"X-Operator-Key": OPERATOR_KEY}).body
    return bool(brain.secrets.items() <= truth["keys"].items() and truth["streams"])
