"""Play one sequence from its seed."""

import contextlib
import random
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from tests.soak.sequences.companions import CompanionOperations
from tests.soak.sequences.host import Finding, Host
from tests.soak.sequences.moves import MoveOperations
from tests.soak.sequences.operations import Operations
from tests.soak.sequences.repository import RepositoryOperations, repository_settings
from tests.soak.sequences.team import OPERATORS, Team
from tests.support.sandbox import Sandbox

# Steps before the closing ones, which heal the host.
LENGTH = 40


@dataclass
class Outcome:
    number: int
    finding: str = ""
    steps: list[str] = field(default_factory=list)
    transcript: list[str] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=dict)


def has_companions(number):
    return number % 4 == 0


def has_repository(number):
    return number % 2 == 1


def draw_settings(dice):
    # A rehearsal stops most bad images before their swap, which is what the sequences are about.
    waits = {"settle_time": 0.8, "ready_timeout": 8, "lock_timeout": 20, "bake_time": 0, "wait_idle": 0}
    return {**waits, "rehearse": dice.random() < 0.3}


@contextlib.contextmanager
def open_host(client, images, collection):
    with tempfile.TemporaryDirectory(prefix="soak") as temporary:
        (scratch := Path(temporary, "operators")).mkdir()
        (directory := Path(temporary, "host")).mkdir()
        with Sandbox(client, images, directory) as sandbox, Host(sandbox, collection, scratch) as host:
            yield host


def play(host, robot, seed, number, companion_tags=None, length=LENGTH):
    dice, outcome = random.Random(f"{seed}/sequence/{number}"), Outcome(number)
    try:
        _play(host, robot, dice, number, companion_tags, length)
    except Finding as finding:
        outcome.finding = str(finding)
    outcome.steps, outcome.transcript = host.steps, host.transcript
    outcome.counts = {
        "faults landed": host.faults_landed,
        **host.counts,
        "rows written": sum(dataset.written for dataset in host.datasets),
        "rows set aside as announced": sum(dataset.set_aside for dataset in host.datasets),
    }
    return outcome


def _play(host, robot, dice, number, companion_tags, length):
    with_repository = has_repository(number) and host.has_setting("brain_backup_repository")
    settings = {**draw_settings(dice), **(repository_settings(host) if with_repository else {})}
    team = Team(host, robot, settings, with_customer=dice.random() < 0.5)
    brains = Operations(team, dice)
    if team.site(OPERATORS[0]).rc:
        raise Finding("the first run failed")
    parts, more_operations = [brains], []
    if (host.collection / "playbooks/move.yml").exists():
        more_operations.append(MoveOperations(brains))
    if with_repository:
        more_operations.append(RepositoryOperations(brains))
    if companion_tags:
        parts.append(companions := CompanionOperations(brains, companion_tags))
        companions.install()
    weights = {operation: weight for part in (*parts, *more_operations) for operation, weight in part.weights().items()}
    while len(host.steps) < length:
        (operation,) = dice.choices(list(weights), weights.values())
        operation()
    brains.undo_hand_edits()
    for part in parts:
        part.heal()
    if host.has_unfinished_work():
        raise Finding("an interrupted run is still unfinished after a successful one")
    host.check()
