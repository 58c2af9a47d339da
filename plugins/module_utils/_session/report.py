"""The result of every operation: what it did or would do, as data and as text. Nothing in it is a secret."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from .._base.redact import one_line
from .._base.text import name_some, table

DONE, UNDONE, FAILED, DOWN, NOT_BEGUN = "done", "undone", "failed", "down", "not begun"
# The container was left as it is, because of a mission or a hold. A later run applies the change.
DEFERRED = "deferred"
# The planned actions that change a container.
PAST_TENSE = {
    "create": "created",
    "recreate": "recreated",
    "start": "started",
    "remove": "removed",
    "repair": "repaired",
}


@dataclass(kw_only=True)
class Outcome:
    """How the work on one container ended."""

    result: str = NOT_BEGUN
    error: str = ""
    log: list[str] = field(default_factory=list)
    # Whether a stop ran out of time, so that the container lost what it had not yet written.
    killed: bool = False
    # The directory that holds data which was taken out of use.
    set_aside: str = ""
    # After an error: a sentence on the state that the container and its data were left in.
    aftermath: str = ""
    failed_rehearsal: bool = False
    # Why it was deferred.
    waiting_for: str = ""


@dataclass
class Row(Outcome):
    """One container in the report's table: its planned action, and how that ended."""

    name: str
    action: str
    causes: list[str]
    # Empty in check mode, and where there was nothing to do.
    result: str = field(default="", kw_only=True)
    url: str = ""
    port: int | None = None
    robot_id: str = ""
    # In check mode, for a brain that is to be stopped and is not idle: "busy since ...", or "unknown (...)".
    mission: str = ""

    @property
    def changed(self) -> bool:
        return self.action in PAST_TENSE and self.result not in (NOT_BEGUN, DEFERRED) and not self.failed_rehearsal

    @property
    def happened(self) -> str:
        """The word for the table."""
        if not self.result:
            return self.action
        if self.result == DONE:
            return PAST_TENSE[self.action]
        if self.result in (NOT_BEGUN, DEFERRED):
            return self.result
        return "FAILED, undone" if self.result == UNDONE else self.result.upper()

    @property
    def why(self) -> str:
        mission = f"mission: {self.mission}" if self.mission else ""
        return "; ".join(filter(None, (name_some(self.causes), self.waiting_for, mission)))


@dataclass
class Report:
    """An operation with more to tell subclasses it, and extends `body` for people and `as_dict` for programs."""

    check: bool = False
    rows: list[Row] = field(default_factory=list)
    # Changes to things other than containers: what, and why.
    changes: dict[str, list[str]] = field(default_factory=dict)
    # The roles that have to run first, each with the reasons.
    missing_prerequisites: dict[str, list[str]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    @property
    def changed(self) -> bool:
        return bool(self.changes) or any(row.changed for row in self.rows)

    @property
    def failed(self) -> bool:
        return bool(self.errors)

    def row(self, name: str) -> Row:
        return next(row for row in self.rows if row.name == name)

    def add_change(self, what: str, *why: str) -> None:
        self.changes.setdefault(what, []).extend(why)

    def absorb(self, other: Report) -> None:
        """Take in the report of a later part of the same run. Its rows replace those of the same containers."""
        self.rows = list({row.name: row for row in (*self.rows, *other.rows)}.values())
        self.changes.update(other.changes)
        self.missing_prerequisites.update(other.missing_prerequisites)
        for own, more in ((self.warnings, other.warnings), (self.notes, other.notes), (self.errors, other.errors)):
            own[:] = dict.fromkeys((*own, *more))

    def actions(self) -> list[str]:
        """One line for each change, such as "recreate acme: ANTHROPIC_API_KEY changed"."""
        containers = {f"{row.action} {row.name}": row.causes for row in self.rows if row.changed}
        return [_with_causes(what, ", ".join(why)) for what, why in {**self.changes, **containers}.items()]

    def lines(self) -> list[str]:
        """What a person is shown. Warnings and errors are shown separately."""
        needs = [f"needs the {role} role: {'; '.join(why)}" for role, why in self.missing_prerequisites.items()]
        return [one_line(line) for line in (*needs, *self.body(), *(f"Note: {note}" for note in self.notes))]

    def body(self) -> list[str]:
        """The changes, the table of containers, and the log of each one that failed."""
        lines = [_with_causes(what, name_some(why)) for what, why in self.changes.items()]
        if self.rows:
            cells = ((row.name, row.happened, row.url, row.why) for row in self.rows)
            lines += ["", *table(("BRAIN", "PLAN" if self.check else "RESULT", "URL", "WHY"), cells), ""]
        for row in self.rows:
            if row.log:
                lines += [f"Last log lines of {row.name}:", *(f"  | {line}" for line in row.log)]
        return lines

    def as_dict(self) -> dict[str, Any]:
        return {
            "instances": {row.name: vars(row) for row in self.rows},
            "actions": self.actions(),
            "lacks": self.missing_prerequisites,
        }


def _with_causes(what: str, causes: str) -> str:
    return f"{what}: {causes}" if causes else what
