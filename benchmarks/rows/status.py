"""`status` with every robot unreachable."""

import json
from collections.abc import Sequence
from typing import Any

from ansible_collections.binabik.brain.plugins.module_utils._deploy.probe import TIMEOUT

from ..harness import Bench
from ..peers.tool import playbook
from ..workload import Brain, Workload

_MANIFEST: dict[str, Any] = {
    "servers": [
        {"name": name, "url": f"http://${{ROBOT_HOST}}:{port}/sse?for=${{ROBOT_ID}}"}
        for name, port in (("r1-abstraction", 9220), ("grasp", 9210))
    ]
}


class _SeparateRobots(Workload):
    """Brains that share a URL share its probe, so each gets URLs of its own, as it would with a robot of its own."""

    def settings(self, brains: Sequence[Brain]) -> dict[str, Any]:
        return {**super().settings(brains), "manifests": {"bench": _MANIFEST}}


def run(bench: Bench) -> None:
    for size in bench.options.sizes:
        with bench.sandbox(size) as host:
            workload = _SeparateRobots(host, size)
            playbook(workload, "site")()
            status = playbook(workload, "status")
            healthy, _ = bench.beside_ping(status)
            # A paused robot says nothing, so every probe takes its whole timeout.
            workload.robot.pause()
            silent, floor = bench.beside_ping(status)
            playbook(workload, "status", "-e", f"brain_status_directory={host.directory}")()
            brains = json.loads((host.directory / "sandbox.json").read_text())["brains"]
            if [brain["robot"] for brain in brains.values()] != ["vanished"] * size:
                raise RuntimeError("status did not find every robot gone")
        bench.figure("status: robots answer", size, "status", healthy)
        bench.figure("status: robots unreachable", size, "status", silent)
        bench.figure("status: robots unreachable", size, "ping", floor)
        bench.target("robots unreachable: (status - one timeout) / ping", (silent - TIMEOUT) / floor, 3, size=size)
