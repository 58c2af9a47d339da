"""Change all with a customer for each brain, against the same brains with none."""

from collections.abc import Sequence
from typing import Any

from ..harness import Bench, seconds
from ..peers.tool import playbook
from ..workload import Brain, Workload

# A customer's network does not reach the robot's container, so memory is the only server on both sides.
_MEMORY = {"name": "memory", "url": "${MEMORY_URL}", "header": "Authorization: Bearer ${MEMORY_AUTH_TOKEN}"}


class _OnMemory(Workload):
    has_customers = False

    def settings(self, brains: Sequence[Brain]) -> dict[str, Any]:
        instances = [
            {"name": each.name, "robot_id": each.name, "port": each.port, "manifest": "bench"}
            | ({"customer": f"customer-{each.name}"} if self.has_customers else {})
            for each in brains
        ]
        return {**super().settings(brains), "manifests": {"bench": {"servers": [_MEMORY]}}, "instances": instances}

    def truths(self, name: str, ports: Sequence[int]) -> list[dict[str, Any]]:
        return [self.host.api(each.name, "/api/standin") for each in self.brains]


def run(bench: Bench) -> None:
    for size in bench.options.sizes:
        without, each = (_change_all(bench, size, has_customers=choice) for choice in (False, True))
        bench.target("change all: a customer each / none", each / without, 1.2, 1.05, size=size)


def _change_all(bench: Bench, size: int, *, has_customers: bool) -> float:
    with bench.sandbox(size) as host:
        workload = _OnMemory(host, size)
        workload.has_customers = has_customers
        playbook(workload, "site")()
        before, affected = workload.ids(), workload.advance("all")
        taken = seconds(playbook(workload, "site"))
        workload.verify(affected, before)
    return bench.figure("customers: change all", size, "a customer each" if has_customers else "none", taken)
