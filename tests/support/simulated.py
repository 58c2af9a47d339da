"""A stand-in host for planner tests: real files, and containers that exist only as the engine's inspect replies."""

import itertools
import os
from pathlib import Path

from ansible_collections.binabik.brain.plugins.module_utils._docker.fleet import Fleet
from ansible_collections.binabik.brain.plugins.module_utils._docker.spec import Container, Image
from ansible_collections.binabik.brain.plugins.module_utils._files.disk import Disk
from ansible_collections.binabik.brain.plugins.module_utils._files.layout import Account, Layout
from ansible_collections.binabik.brain.plugins.module_utils._plan.model import CHANGES, REMOVE, SWAPS, Observed
from ansible_collections.binabik.brain.plugins.module_utils._plan.planner import make_plan
from ansible_collections.binabik.brain.plugins.module_utils._plan.request import Request
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host
from ansible_collections.binabik.brain.plugins.module_utils._state.records import State

IMAGE_ENV = {"PATH": "/bin", "FROM_IMAGE": "default"}


def inspect_reply(request, name, container_id, image_id):
    """What an engine answers about a running container that it made from this create request."""
    env = {**IMAGE_ENV, **dict(entry.split("=", 1) for entry in request["Env"])}
    return {
        "Id": container_id,
        "Name": f"/{name}",
        "Image": image_id,
        "RestartCount": 0,
        "State": {"Status": "running", "StartedAt": "2026-01-01T00:00:00Z", "ExitCode": 0},
        "Config": {**request, "Env": [f"{key}={value}" for key, value in env.items()]},
        "HostConfig": request["HostConfig"],
        "NetworkSettings": {"Networks": {request["HostConfig"]["NetworkMode"]: {}}},
        "Mounts": [
            {"Type": "bind", "Source": mount["Source"], "Destination": mount["Target"], "RW": not mount["ReadOnly"]}
            for mount in request["HostConfig"]["Mounts"]
        ],
    }


class SimulatedHost:
    def __init__(self, directory):
        self.root, self.shared = Path(directory, "root"), Path(directory, "shared")
        self.state, self.fleet, self._ids = State(), Fleet(), itertools.count()
        self.tailnet = None
        for reference in ("binabik-brain:latest", "binabik-brain-memory:latest"):
            self.tag(reference, reference)

    def tag(self, reference, content, **more):
        config = {"Env": [f"{key}={value}" for key, value in IMAGE_ENV.items()], **more}
        image = Image.from_inspect(
            {"Id": f"sha256:{next(self._ids)}", "RootFS": {"Layers": [content]}, "Config": config}
        )
        self.fleet.images.update({reference: image, image.id: image})

    def write(self, relative, content):
        (path := self.root / relative).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        path.chmod(0o600)

    def plan(self, request=None, **settings):
        host = parse_host({"root": str(self.root), "shared": str(self.shared), "firewall": False, **settings})
        layout = Layout(host, Account("operator", os.getuid(), os.getgid(), self.root))
        addresses = {name: ["127.0.0.1"] for name in ("rap-1", "rap-2", "rap-1.example.ts.net")}
        observed = Observed(self.state, Disk(), self.fleet, self.tailnet, addresses, seed=str(next(self._ids)))
        return make_plan(layout, Request(**(request or {})), observed)

    def apply(self, request=None, **settings):
        plan = self.plan(request, **settings)
        assert not plan.faults, plan.faults
        for directory in plan.directories:
            directory.mkdir(parents=True, exist_ok=True)
        for path, mode in {**plan.directories, **plan.modes}.items():
            path.chmod(mode)
        for change in plan.files:
            change.path.unlink(missing_ok=True)
            if change.link_to:
                change.path.parent.mkdir(parents=True, exist_ok=True)
                change.path.hardlink_to(change.link_to)
            elif change.content is not None:
                self.write(change.path, change.content)
        plan.remember_files(self.state)
        for step in plan.steps:
            if step.record:
                self.state.instances[step.name] = step.record
            if step.action == REMOVE:
                del self.fleet.containers[step.name]
            elif step.action in SWAPS:
                request = step.desired.spec.create_request(plan.host.prefix, step.name)
                reply = inspect_reply(request, step.name, str(next(self._ids)), step.record.image_id)
                self.fleet.containers[step.name] = Container.from_inspect(reply)
        return plan

    def env(self, name):
        return self.fleet.containers[name].spec.env


def changes(plan):
    return {step.name: step.action for step in plan.steps if step.action in CHANGES}


def faults(plan):
    return [str(fault) for fault in plan.faults]


def remarks(plan):
    return "\n".join(plan.notes.lines() + plan.standing_notes.lines() + plan.warnings.lines())
