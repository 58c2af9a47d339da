"""Answer one JSON request a line."""

import json
import socket
import sys
from pathlib import Path

import docker

from . import DISK, HOSTNAME, audit
from .faults import Trap
from .rows import Ledger
from .writers import Writers


class Agent:
    def __init__(self):
        self._api = docker.APIClient()
        self._writers = Writers()
        self._ledger = Ledger(self._writers)
        self._trap = None

    def arm(self, fault, way, step):
        self._ledger.begin_run()
        self._trap = Trap(fault, way, step)

    def disarm(self):
        return self._trap.close()

    def mark_backup(self):
        self._ledger.mark_backup()

    def environments(self):
        return {name.removeprefix("brain-"): audit.environment(each) for name, each in self._containers().items()}

    def audit(self, restoring):
        found = self._containers()
        problems = {"serving": audit.not_serving(found), "leftovers": audit.leftovers(self._api, found)}
        problems["rows"], counts = self._ledger.settle({each["Id"] for each in found.values()}, restoring)
        problems["writers"], counts["starts watched"] = self._writers.drain()
        return {"problems": problems, "counts": counts}

    def clone_leftovers(self):
        return audit.clone_leftovers()

    def _containers(self):
        found = map(self._api.inspect_container, self._api.containers(all=True))
        return {each["Name"][1:]: each for each in found}


if not (socket.gethostname() == HOSTNAME and Path("/.dockerenv").exists() and DISK.is_mount()):
    sys.exit("this program breaks the machine that it runs on, and so runs on a lab host alone")
agent = Agent()
for line in sys.stdin:
    method, arguments = json.loads(line)
    print(json.dumps(getattr(agent, method)(*arguments)), flush=True)
