"""What a run did or would do, as data and as a table. Nothing in it is a secret."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .._base.redact import one_line
from .._base.text import name_some, table
from .._docker.spec import Spec
from .._plan import model
from .._plan.https import urls_of
from .._plan.model import ContainerStep, Plan
from .._plan.ports import front_binding
from .._settings.contract import MEMORY

DONE, UNDONE, FAILED, DOWN, NOT_BEGUN = "done", "undone", "failed", "down", "not begun"
_PAST = {
    model.CREATE: "created",
    model.RECREATE: "recreated",
    model.START: "started",
    model.REMOVE: "removed",
    model.REPAIR: "repaired",
}


@dataclass
class Outcome:
    result: str = NOT_BEGUN
    error: str = ""
    log: list[str] = field(default_factory=list)
    # Whether a stop ran out of time, so that the container lost what it had not yet written.
    killed: bool = False
    set_aside: str = ""


@dataclass
class Row:
    name: str
    # What the plan says, and in a real run how that ended. `result` is empty where there was nothing to do.
    action: str
    causes: list[str]
    result: str = ""
    url: str = ""
    port: int | None = None
    robot_id: str = ""
    error: str = ""
    log: list[str] = field(default_factory=list)
    killed: bool = False
    set_aside: str = ""

    @property
    def happened(self) -> str:
        if not self.result:
            return self.action
        return {DONE: _PAST[self.action], UNDONE: "FAILED, undone", NOT_BEGUN: NOT_BEGUN}.get(
            self.result, self.result.upper()
        )


@dataclass
class Report:
    check: bool = False
    rows: list[Row] = field(default_factory=list)
    # Changes to things other than containers: what, and why.
    changes: dict[str, list[str]] = field(default_factory=dict)
    missing_prerequisites: dict[str, list[str]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    @property
    def changed(self) -> bool:
        return bool(self.changes) or any(row.action in model.CHANGES and row.result != NOT_BEGUN for row in self.rows)

    @property
    def failed(self) -> bool:
        return bool(self.errors)

    def row(self, name: str) -> Row:
        return next(row for row in self.rows if row.name == name)

    def actions(self) -> list[str]:
        """One line for each change, such as "recreate acme: ANTHROPIC_API_KEY changed"."""
        lines = [f"{what}: {', '.join(why)}" for what, why in self.changes.items()]
        changing = (row for row in self.rows if row.action in model.CHANGES and row.result != NOT_BEGUN)
        return lines + [f"{row.action} {row.name}: {', '.join(row.causes)}" for row in changing]

    def lines(self) -> list[str]:
        lines = [f"needs the {role} role: {'; '.join(reasons)}" for role, reasons in self.missing_prerequisites.items()]
        lines += [f"{what}: {name_some(why)}" for what, why in self.changes.items()]
        if self.rows:
            cells = ((row.name, row.happened, row.url, name_some(row.causes)) for row in self.rows)
            lines += ["", *table(("BRAIN", "PLAN" if self.check else "RESULT", "URL", "WHY"), cells), ""]
        for row in self.rows:
            lines += [f"Last log lines of {row.name}:", *(f"  | {line}" for line in row.log)] if row.log else []
        lines += [f"Note: {note}" for note in self.notes]
        return [one_line(line) for line in lines]

    def as_dict(self) -> dict[str, Any]:
        return {
            "instances": {row.name: vars(row) for row in self.rows},
            "actions": self.actions(),
            "lacks": self.missing_prerequisites,
        }


def build_report(plan: Plan, specs: Mapping[str, Spec], outcomes: Mapping[str, Outcome]) -> Report:
    """`specs` are the containers that exist afterwards, and `outcomes` is empty for a plan that was not applied."""
    report = Report(check=plan.request.check, missing_prerequisites=plan.missing_prerequisites)
    report.changes.update({f"pull {reference}": ["not on this host"] for reference in plan.pulls})
    if plan.directories:
        report.changes["create directories"] = [str(path) for path in plan.directories]
    report.changes.update(
        {f"{'remove' if each.content is None else 'write'} {each.path}": each.causes for each in plan.files}
    )
    if plan.serve.causes:
        report.changes["edit Tailscale Serve"] = plan.serve.causes
    urls = urls_of(specs, plan.observed.tailnet, plan.serve.wanted, predicted=report.check)
    report.rows = [_row(step, specs.get(step.name), urls, outcomes.get(step.name)) for step in plan.steps]
    report.warnings = plan.warnings.lines()
    report.notes = plan.notes.lines() + _reading_notes(report.rows, specs)
    for row in report.rows:
        if row.killed:
            report.warnings.append(f"{row.name}: had to be killed and may have lost data; raise its stop_timeout")
        if row.error:
            report.errors.append(f"{row.name}: {row.error}.{_aftermath(row)}")
    return report


def _row(step: ContainerStep, spec: Spec | None, urls: Mapping[str, str], outcome: Outcome | None) -> Row:
    binding = front_binding(spec) if spec else None
    row = Row(step.name, step.action, step.causes, url=urls.get(step.name, ""), **vars(outcome) if outcome else {})
    row.port, row.robot_id = binding.port if binding else None, spec.env.get("ROBOT_ID", "") if spec else ""
    return row


def _aftermath(row: Row) -> str:
    state = {UNDONE: " Its old container is back, and stale.", DOWN: " IT IS DOWN."}.get(row.result, "")
    return state + (f" What the new container wrote is in {row.set_aside}." if row.set_aside else "")


def _reading_notes(rows: list[Row], specs: Mapping[str, Spec]) -> list[str]:
    notes = []
    if stale := [row.name for row in rows if row.action == model.STALE]:
        notes.append(f"Stale containers keep running as they are until named: -e brain_only={','.join(stale[:12])}")
    new = (
        row for row in rows if row.action == model.CREATE and row.name != MEMORY and row.url.startswith("http://127.")
    )
    if local := [row for row in new if all(each.address.startswith("127.") for each in specs[row.name].ports)]:
        port = local[0].port
        notes.append(f"A 127.0.0.1 URL opens on the host alone. From elsewhere: ssh -L {port}:127.0.0.1:{port} <host>")
    return notes
