"""Who has each data directory, from containerd's events. Unlike Docker's own, they go on while the engine restarts."""

import json
import subprocess
import threading
from pathlib import Path
from typing import NamedTuple

from . import ENGINE_DISK
from .audit import environment

_DATA_TARGETS = ("/app/data", "/data")


class Writer(NamedTuple):
    id: str
    name: str
    directory: Path
    env: dict


class Writers:
    """It has to start before the first container does."""

    def __init__(self):
        self.running = {}
        # Every container that has run an image which migrates the database.
        self.migrating = set()
        self._overlaps, self._starts = [], 0
        self._events = subprocess.Popen(["ctr", "--namespace=moby", "events"], stdout=subprocess.PIPE, text=True)
        threading.Thread(target=self._follow, daemon=True).start()

    def drain(self):
        """The overlaps, and the number of starts, since the last call."""
        result, self._overlaps, self._starts = (self._overlaps, self._starts), [], 0
        if self._events.poll() is not None:
            result[0].append("containerd's events ended, so writers went unwatched")
        return result

    def _follow(self):
        for line in self._events.stdout:
            head, _, body = line.partition(" {")
            topic = head.split()[-1]
            if topic == "/tasks/start":
                self._started(json.loads("{" + body)["container_id"])
            elif topic == "/tasks/exit" and (event := json.loads("{" + body))["id"] == event["container_id"]:
                self.running.pop(event["id"], None)

    def _started(self, container):
        try:
            config = json.loads((ENGINE_DISK / "containers" / container / "config.v2.json").read_text())
        except FileNotFoundError:
            return  # A step of a build, which is gone already.
        for target, mount in config["MountPoints"].items():
            if target in _DATA_TARGETS and mount["RW"]:
                new = Writer(container, config["Name"][1:], Path(mount["Source"]), environment(config))
                others = [each.name for each in self.running.values() if each.directory == new.directory]
                self._overlaps += [f"{new.name} started on {new.directory} while {name} ran" for name in others]
                self.running[container] = new
                if "STANDIN_SCHEMA" in new.env:
                    self.migrating.add(container)
                self._starts += 1
