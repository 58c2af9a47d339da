"""The section of a host's state that each companion system has."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

FORMAT = 1
BEGUN, STARTED, PASSED, UNDOING = "begun", "started", "passed", "undoing"


@dataclass
class UndoNotes:
    """What a swap has done to the system's data. Each note is saved before the step that it describes."""

    # The password verifier that the database held for the services' role before it was changed.
    login: str = ""
    # Set during a restore. brain-v42 stores the restore's stamp here, and agentibrain `true`.
    restore: str | bool = ""
    # brain-v42: the dump taken before a migration, and the schema head that it is at.
    dump: str = ""
    head: str = ""
    # brain-v42: how many rows the database had right after the migration.
    rows: int = 0
    # agentibrain: the stamp of the vault's snapshot, and whether a restore replaces the search index too.
    vault: str = ""
    index: bool = False

    def damaged_fields(self) -> Iterator[str]:
        # Stamps become parts of paths and of database names.
        yield from (name for name in ("restore", "vault") if not re.fullmatch(r"\w*", str(getattr(self, name))))
        if self.dump and (not self.dump.startswith("/") or "\0" in self.dump):
            yield "dump"


@dataclass
class StackSwap:
    """A replacement of several containers that is under way. `phase` is empty when there is none."""

    ALWAYS_STORED = ("phase", "old", "new", "were_up", "notes")
    MAY_BE_EMPTY = True

    phase: str = ""
    # Container ids by service.
    old: dict[str, str] = field(default_factory=dict)
    new: dict[str, str] = field(default_factory=dict)
    # The services whose old containers an undo has to start again.
    were_up: list[str] = field(default_factory=list)
    # By service: when the old container had last started, as read once it was stopped.
    old_started_at: dict[str, str] = field(default_factory=dict)
    notes: UndoNotes = field(default_factory=UndoNotes)

    def damaged_fields(self) -> Iterator[str]:
        if self.phase not in (BEGUN, STARTED, PASSED, UNDOING) and (self.phase or self.old or self.new):
            yield "phase"
        if not self.old.keys() >= set(self.were_up):
            yield "were_up"


@dataclass
class CompanionRecord:
    format: int = FORMAT
    swap: StackSwap = field(default_factory=StackSwap)
    # brain-v42 clients whose credential was requested, and may not have reached its file.
    issuing: list[str] = field(default_factory=list)
