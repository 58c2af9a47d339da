"""Follow a host's containers through the engine's events: who runs, and on which data directory."""

import contextlib
import os
import threading
import time
from typing import NamedTuple

import docker

_DATA_TARGETS = ("/app/data", "/data", "/var/lib/postgresql/data")


class Running(NamedTuple):
    name: str
    # A container without a port, such as a helper or a rehearsal, has no clients.
    port: int | None
    env: dict
    # Device and inode, taken at the start, since a directory can be renamed under its container.
    directory: tuple | None
    started_at: str
    prefix: str
    # The brain that it serves as, on whichever host.
    brain: str | None


class Watcher:
    def __init__(self, api, prefixes):
        self._api, self._prefixes = api, prefixes
        self.running, self.paused = {}, set()
        self.second_writers = []
        # Called with each event's action. The start of a container that has a port is also the action "serve".
        self.listener = lambda action: None
        filters = {"type": "container", "label": "binabik.prefix"}
        self._events = api.events(since=int(time.time()), decode=True, filters=filters)
        threading.Thread(target=self._follow, daemon=True).start()

    def close(self):
        self._events.close()

    def _follow(self):
        for event in self._events:
            if event["Actor"]["Attributes"]["binabik.prefix"] not in self._prefixes:
                continue
            action, container = event["Action"], event["Actor"]["ID"]
            self.listener(action)
            if action == "die":
                self.running.pop(container, None)
            if action == "pause":
                self.paused.add(container)
            elif action in ("unpause", "die"):
                self.paused.discard(container)
            elif action == "start":
                with contextlib.suppress(docker.errors.NotFound):
                    self._started(container)

    def _started(self, container):
        found = self._api.inspect_container(container)
        ports = [each["HostPort"] for bound in (found["HostConfig"]["PortBindings"] or {}).values() for each in bound]
        env = dict(entry.split("=", 1) for entry in found["Config"]["Env"] or ())
        port = int(ports[0]) if ports else None
        labels, started_at = found["Config"]["Labels"], found["State"]["StartedAt"]
        brain = labels.get("binabik.instance") if port and "BRAIN_NAME" in env else None
        new = Running(found["Name"][1:], port, env, _data_directory(found), started_at, labels["binabik.prefix"], brain)
        for other_id, other in list(self.running.items()):
            same_data = new.directory and other.directory == new.directory
            same_brain = brain and other.brain == brain and other.prefix != new.prefix
            if other_id != container and (same_data or same_brain):
                # The engine may report an exit after the next start.
                state = self._api.inspect_container(other_id)["State"]
                if state["StartedAt"] == other.started_at and (state["Pid"] or state["FinishedAt"] > new.started_at):
                    self.second_writers.append(f"{new.name} started for the same data as the running {other.name}")
        self.running[container] = new
        if port:
            self.listener("serve")


def _data_directory(container):
    for mount in container["Mounts"]:
        if mount["Destination"] in _DATA_TARGETS and mount["RW"] and mount["Type"] == "bind":
            with contextlib.suppress(OSError):
                status = os.stat(mount["Source"])  # noqa: PTH116
                return status.st_dev, status.st_ino
    return None
