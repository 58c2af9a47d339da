"""A day's work on a fleet, timing each playbook and command. Rows say where the fleet is."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from tests.support.playbooks import playbook_command

from .harness import PING, Action, Bench, run, seconds

# Changing nothing, these can be repeated.
_READING_PLAYBOOKS = ("site", "site --check", "status", "update", "adopt --check")
_READING_COMMANDS = ("ls", "status", "history", "export", "logs b0 --no-follow", "update --dry-run", "settings")


@dataclass(frozen=True)
class Fleet:
    where: str
    directory: Path
    # Each host's variables. The first has the brain b0.
    hosts: Mapping[str, Mapping[str, Any]]
    # Runs a command on the first host.
    shell: Callable[..., str]
    shared: str
    prefix: str
    # The tag that the brains run, and an image to move it to.
    tag: str
    next_image: str
    robot: str


def brains(numbers: range, robot: str) -> list[dict[str, Any]]:
    return [{"name": f"b{number}", "robot": robot, "robot_id": f"b{number}"} for number in numbers]


def tour(bench: Bench, fleet: Fleet, size: int) -> None:
    inventory, ping = fleet.directory / "inventory.json", fleet.directory / "ping.yml"
    inventory.write_text(json.dumps({"brain_hosts": {"hosts": fleet.hosts}}))
    ping.write_text(PING)

    def playbook(words: str, *more: str) -> Action:
        name, *args = words.split()
        command = playbook_command(ping if name == "ping" else name, inventory, *args, *more)
        return partial(run, command, fleet.directory)

    def brainctl(words: str) -> Action:
        return partial(fleet.shell, f"{fleet.shared}/brainctl/{fleet.prefix}/bin/brainctl", *words.split())

    def once(what: str, action: Action, expected: str) -> None:
        output: list[object] = []
        bench.figure(what, size, fleet.where, seconds(lambda: output.append(action())))
        if expected not in str(output[0]):
            raise RuntimeError(f"{what} did not report {expected!r}:\n{output[0]}")

    once("site, create all", playbook("site"), "created")
    reading = {words: playbook(words) for words in ("ping", *_READING_PLAYBOOKS)}
    reading.update({f"brainctl {words}": brainctl(words) for words in _READING_COMMANDS})
    for what, median in zip(reading, bench.medians(*reading.values()), strict=True):
        bench.figure(what, size, fleet.where, median)

    one = ("-e", "brain_only=b0")
    once("backup", playbook("backup"), ".tar")
    archive = fleet.shell("ls", f"{fleet.shared}/backups").split()[0]
    first = ("--limit", next(iter(fleet.hosts)))
    once("restore, one", playbook("restore", *one, *first, "-e", f"brain_restore_archive={archive}"), "restored")
    once("rotate, all", playbook("rotate", "-e", "brain_rotate=operator_key"), "recreated")
    fleet.shell("docker", "tag", fleet.next_image, fleet.tag)
    once("update, one", playbook("update", *one), "recreated")
    once("rollback, one", playbook("rollback", *one), "recreated")
    # The rollback took the tag back with it.
    fleet.shell("docker", "tag", fleet.next_image, fleet.tag)
    once("brainctl update b0", brainctl("update b0"), "recreated")
    once("brainctl rollback b0", brainctl("rollback b0"), "recreated")
    once("brainctl restart b0", brainctl("restart b0"), "recreated")
    once("brainctl backup", brainctl("backup"), ".tar")
    once("brainctl restore, one", brainctl(f"restore {archive} b0"), "restored")
    once("brainctl up", brainctl(f"up extra --robot {fleet.robot} --robot-id extra"), "created")
    once("brainctl down", brainctl("down extra"), "removed")
