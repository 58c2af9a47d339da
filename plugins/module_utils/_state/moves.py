"""The record that each of the two hosts keeps of a brain's move between them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .._base.errors import BrainError
from .._files.atomic import make_directory, write_file
from .._files.layout import Layout
from .documents import dump, read_document

# The old host goes through these two.
SENDING, STOPPED = "sending", "stopped"
# The new host goes through RECEIVING and PLACED, and ends with ARRIVED or GIVEN_UP, which it keeps as its answer.
RECEIVING, PLACED, ARRIVED, GIVEN_UP = "receiving", "placed", "arrived", "given up"


@dataclass
class MoveRecord:
    # The other host's name in the inventory.
    other: str
    # Tells one attempt from another, and ends the names of its copies.
    stamp: str
    phase: str
    # On the old host: whether the brain ran before the move stopped it.
    was_up: bool = False
    # On the old host: a fingerprint of the secrets that were sent.
    secrets: str = ""

    @property
    def is_open(self) -> bool:
        return self.phase not in (ARRIVED, GIVEN_UP)

    @property
    def is_departure(self) -> bool:
        return self.phase in (SENDING, STOPPED)

    def damaged_fields(self) -> Iterator[str]:
        if self.phase not in (SENDING, STOPPED, RECEIVING, PLACED, ARRIVED, GIVEN_UP):
            yield "phase"
        if not re.fullmatch(r"[\w-]+", self.stamp, re.ASCII):
            yield "stamp"


def move_file(layout: Layout, name: str) -> Path:
    return layout.state / "moves" / f"{name}.json"


def load_move(layout: Layout, name: str) -> MoveRecord | None:
    return read_document(move_file(layout, name), MoveRecord)


def save_move(layout: Layout, name: str, record: MoveRecord) -> None:
    make_directory(move_file(layout, name).parent, layout.account, 0o700)
    write_file(move_file(layout, name), dump(record), layout.account)


def moving_names(layout: Layout) -> list[str]:
    return sorted(path.stem for path in (layout.state / "moves").glob("*.json"))


def blocked_by_moves(layout: Layout) -> dict[str, str]:
    """The brains that no other run may start here, since they may be running on the other host, with the reason."""
    blocked = {}
    for name in moving_names(layout):
        try:
            record = load_move(layout, name)
        except BrainError as error:
            blocked[name] = str(error)
            continue
        if record and record.is_open and record.phase != SENDING:
            direction = "to" if record.is_departure else "here from"
            blocked[name] = f"it is being moved {direction} {record.other}; if that run was cut short, run move again"
    return blocked
