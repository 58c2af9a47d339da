"""The record of a container swap in progress, one file for each."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from .._files.jsonfile import Damaged
from .documents import damaged_document, read_document
from .records import InstanceRecord


@dataclass
class SwapRecord:
    """A container swap in progress, synced to disk before each step so that any later run can finish or undo it."""

    name: str
    phase: str
    new: str
    old: str | None
    old_status: str
    old_restart_policy: str
    store: str
    stamp: str
    record: InstanceRecord
    why: str
    # How the store is put back: "snapshot", "empty", or "" when the image stays and so the store can.
    rewind: str = ""
    moves: list[list[str]] = field(default_factory=list)
    revive_old: bool = True
    old_started_at: str = ""
    # A directory whose copy replaces the store once the snapshot is taken.
    seed: str = ""

    def beside_data(self, kind: str) -> Path:
        return Path(f"{self.store}.{kind}-{self.stamp}")

    def damaged_fields(self) -> Iterator[str]:
        if not self.store.startswith("/"):
            yield "store"
        if any(len(move) != 2 for move in self.moves):
            yield "moves"


def load_swaps(directory: Path) -> dict[str, SwapRecord]:
    found = {}
    for path in sorted(directory.glob("*.json")):
        if swap_record := read_document(path, SwapRecord):
            if swap_record.name != path.stem:
                raise damaged_document(path, Damaged("name"))
            found[swap_record.name] = swap_record
    return found
