"""The record of a container swap in progress, one file for each."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from .._base.errors import BrainError
from .._files.jsonfile import Damaged, check_format, load_stored
from .documents import FORMAT, damaged_document, read_document
from .records import InstanceRecord

# The phases. A restore, which keeps its container, goes from STOPPING to RESUMING.
PHASES = STOPPING, STARTING, COMMITTING, UNDOING, RESUMING = "stopping", "starting", "committing", "undoing", "resuming"
SNAPSHOT, EMPTY = "snapshot", "empty"
# The statuses of an old container that an undo starts again.
WAS_UP = ("running", "paused", "restarting")


@dataclass
class SwapRecord:
    """A container swap in progress, synced to disk before each step so that any later run can finish or undo it."""

    name: str
    phase: str
    # Container ids.
    new: str
    old: str | None
    old_status: str
    old_restart_policy: str
    # The real path of the data directory.
    store: str
    # Ends the names of the snapshot and of other copies.
    stamp: str
    # What the state holds once the swap is committed.
    record: InstanceRecord
    why: str
    # What an undo can return the data to: SNAPSHOT, EMPTY, or "" when the image does not change.
    rewind: str = ""
    moves: list[list[str]] = field(default_factory=list)
    revive_old: bool = True
    old_started_at: str = ""
    # A directory whose copy replaces the data once the snapshot is taken.
    seed: str = ""

    ALWAYS_STORED = ("rewind", "moves", "revive_old", "old_started_at", "seed")

    @property
    def is_restore(self) -> bool:
        return self.new.endswith(".restore")

    def beside_data(self, kind: str) -> Path:
        return Path(f"{self.store}.{kind}-{self.stamp}")

    def damaged_fields(self) -> Iterator[str]:
        if self.phase not in PHASES:
            yield "phase"
        if not _is_absolute(self.store):
            yield "store"
        if not re.fullmatch(r"[\w-]+", self.stamp, re.ASCII):
            yield "stamp"
        if self.rewind not in ("", SNAPSHOT, EMPTY):
            yield "rewind"
        if self.seed and not _is_absolute(self.seed):
            yield "seed"
        if any(len(move) != 2 or not all(map(_is_absolute, move)) for move in self.moves):
            yield "moves"


def _is_absolute(path: str) -> bool:
    return path.startswith("/") and "\0" not in path


def read_swaps(directory: Path) -> tuple[dict[str, SwapRecord], list[str]]:
    """The records by instance, and the instances whose record is damaged. One damaged record hides no other."""
    records, damaged = {}, []
    for path in sorted(directory.glob("*.json")):
        try:
            if record := load_swap(path):
                records[path.stem] = record
        except BrainError:
            # A record that we may not read, or that a later release wrote, is not damaged.
            with suppress(Damaged):
                check_format(path, load_stored(_content(path))[0], FORMAT)
            damaged.append(path.stem)
    return records, damaged


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise BrainError(f"cannot read {path}: {error.strerror}; run as brain_user") from error


def load_swap(path: Path) -> SwapRecord | None:
    record = read_document(path, SwapRecord)
    if record and record.name != path.stem:
        raise damaged_document(path, Damaged("name"))
    return record
