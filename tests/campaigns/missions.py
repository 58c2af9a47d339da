"""Seeded deploys of every kind, against brains that start and finish missions at random.

Two things have to hold. No mission that was under way at the guard's last look is ended, and every change lands.
"""

import argparse
import http.client
import random
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from pathlib import Path
from unittest import mock

import docker

from ansible_collections.binabik.brain.plugins.module_utils._deploy.guard import Guard
from ansible_collections.binabik.brain.plugins.module_utils._operations.rotation.rotation import rotate
from ansible_collections.binabik.brain.plugins.module_utils._operations.rotation.visits import finish
from ansible_collections.binabik.brain.plugins.module_utils._plan.request import Request
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host
from tests.equipment.standins.brain_missions import READABLE_LAYOUTS
from tests.equipment.standins.images import build
from tests.support.brainctl import brainctl
from tests.support.sandbox import Sandbox
from tests.support.web import call

NAMES = ("a", "b", "c")
KINDS = ("setting", "image", "token", "removal", "restart", "update", "rollback", "restore", "rotation")
_TRIES = 30


class Campaign:
    def __init__(self, host, robot, seed):
        self.host, self.seed, self.random = host, seed, random.Random(seed)
        layouts = self.random.sample(READABLE_LAYOUTS, len(NAMES))
        self.brains = {
            name: {"name": name, "robot": robot, "robot_id": name, "env": {"STANDIN_MISSION_LAYOUT": layout}}
            for name, layout in zip(NAMES, layouts, strict=True)
        }
        self.settings = {"image": host.variant(), "secret_env": {"MEMORY_TOKEN": "the-token-of-deploy-0"}}
        self.tally = Counter()
        # By brain: when each last look began.
        self.looks = defaultdict(list)
        self._keys, self._done = {}, threading.Event()

    def run(self, deploys):
        host, look = self.host, Guard.obstacle
        assert self.site()
        for name in NAMES:
            host.start_mission(name, seconds=0)
        self._note_keys()
        drivers = [threading.Thread(target=self._drive, args=(name, host.port(name))) for name in NAMES]

        def noted_look(guard, name, container):
            self.looks[name].append(time.time())
            return look(guard, name, container)

        for driver in drivers:
            driver.start()
        try:
            with mock.patch.object(Guard, "obstacle", noted_look):
                kinds = []
                for number in range(1, deploys + 1):
                    kinds = kinds or self.random.sample(KINDS, len(KINDS))
                    kind, name, began = kinds.pop(), self.random.choice(NAMES), time.time()
                    print(f"deploy {number}: {kind}, {name}", flush=True)
                    getattr(self, kind)(name, number)
                    self._note_keys()
                    self._check_missions(began)
                    self.tally["deploys"] += 1
        finally:
            self._done.set()
            for driver in drivers:
                driver.join()
        self.tally["missions"] = sum(len(host.missions(name)) for name in NAMES)
        return self.tally

    def _note_keys(self):
        self._keys = {name: self.host.env(name)["OPERATOR_KEY"] for name in NAMES}

    def _drive(self, name, port):
        chance = random.Random(f"{self.seed} {name}")
        while not self._done.wait(chance.uniform(1, 9)):
            seconds = chance.uniform(0.3, 3)
            try:
                call(port, "/api/missions", {"seconds": seconds}, {"X-Operator-Key": self._keys[name]})
            except (OSError, http.client.HTTPException):
                continue
            self._done.wait(seconds)

    def _check_missions(self, since):
        """The brains' own ledgers say which missions a stop halted. Each must have begun after this deploy's look."""
        for name in NAMES:
            # A restore sets the data directory aside, with its ledger.
            files = (self.host.shared / "brain").glob(f"{name}*/missions.log")
            ledger = {tuple(line.split()) for file in files for line in file.read_text().splitlines()}
            started = {mission: float(when) for mission, what, when in ledger if what == "started"}
            for mission, halted in ((each, float(when)) for each, what, when in ledger if what == "halted"):
                if halted > since:
                    last_look = max((look for look in self.looks[name] if since < look < halted), default=halted)
                    assert started[mission] > last_look, f"{name}: {mission} was under way, and was ended"
                    self.tally["missions that began between the last look and the signal"] += 1

    def until_landed(self, attempt):
        for _ in range(_TRIES):
            if attempt():
                return
            self.tally["runs that deferred a change"] += 1
            time.sleep(0.3)
        raise AssertionError("the change never landed")

    def site(self, absent=""):
        instances = [{"name": name, "state": "absent"} if name == absent else self.brains[name] for name in NAMES]
        report = self.host.converge(instances=instances, wait_idle=self.random.choice((0, 5)), **self.settings)
        assert not report.failed, report.errors
        return all(row.result != "deferred" for row in report.rows)

    def command(self, *words):
        """Run it until it has replaced or restarted the brain that its last word names."""

        def attempt():
            done = brainctl(self.host, *words, "--wait-idle", self.random.choice((0, 5)))
            assert done.rc == 0 or "busy" in done.out + done.err, done.out + done.err
            return done.rc == 0

        started = self.host.inspect(words[-1])["State"]["StartedAt"]
        self.until_landed(attempt)
        assert self.host.inspect(words[-1])["State"]["StartedAt"] != started

    def setting(self, _, number):
        self.settings["env"] = {"DEPLOY": str(number)}
        self.until_landed(self.site)
        assert {self.host.env(name)["DEPLOY"] for name in NAMES} == {str(number)}

    def image(self, *_):
        self.settings.update(image=self.host.variant(), rehearse=True, bake_time=0.5)
        self.until_landed(self.site)
        wanted = self.host.client.images.get(self.settings["image"]).id
        assert {self.host.inspect(name)["Image"] for name in NAMES} == {wanted}

    def token(self, _, number):
        self.settings["secret_env"]["MEMORY_TOKEN"] = token = f"the-token-of-deploy-{number}"
        self.until_landed(self.site)
        assert {self.host.env(name)["MEMORY_AUTH_TOKEN"] for name in NAMES} == {token}

    def removal(self, name, _):
        self.until_landed(lambda: self.site(absent=name))
        assert name not in self.host.ids()
        self.until_landed(self.site)

    def restart(self, name, _):
        self.command("restart", name)

    def update(self, name, _):
        self.host.variant(tag=self.settings["image"])
        self.command("update", "--no-pull", "--yes", name)

    def rollback(self, name, number):
        self.update(name, number)
        self.command("rollback", name)

    def restore(self, name, _):
        archive = brainctl(self.host, "backup", "--json").ok().json["path"]
        self.command("restore", "--yes", archive, name)

    def rotation(self, name, _):
        key = self.host.env(name)["OPERATOR_KEY"]

        def attempt():
            settings = {**self.settings, "wait_idle": self.random.choice((0, 5))}
            host = parse_host(self.host.settings(instances=list(self.brains.values()), **settings))
            report = rotate(host, Request(command="rotate"), ["operator_key"])
            assert not any(row.error for row in report.rows), report.errors
            if landed := all(row.result != "deferred" for row in report.rows):
                finish(host, Request(command="rotate"), {}, close=True)
            return landed

        self.until_landed(attempt)
        assert key not in {self.host.env(each)["OPERATOR_KEY"] for each in NAMES}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.campaigns.missions", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--deploys", type=int, default=100)
    options, client = parser.parse_args(), docker.from_env(timeout=240)
    with tempfile.TemporaryDirectory() as directory, Sandbox(client, build(client), Path(directory)) as host:
        tally = Campaign(host, host.start_robot()[1], options.seed).run(options.deploys)
    print(*(f"{count} {what}" for what, count in tally.items()), sep="\n")


if __name__ == "__main__":
    sys.exit(main())
