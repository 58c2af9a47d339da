"""Turn a plan, and the outcomes of carrying it out, into a report."""

from __future__ import annotations

from collections.abc import Mapping

from .._docker.spec import Spec
from .._plan.https import urls_of
from .._plan.model import CREATE, STALE, ContainerStep, Plan
from .._plan.ports import front_binding
from .._settings.contract import MEMORY
from .report import DOWN, UNDONE, Outcome, Report, Row


def build_report(plan: Plan, specs: Mapping[str, Spec], outcomes: Mapping[str, Outcome]) -> Report:
    """`specs` are the containers that exist afterwards, and `outcomes` is empty for a plan that was not applied."""
    report = Report(check=plan.request.check, missing_prerequisites=plan.missing_prerequisites)
    for reference in plan.pulls:
        report.add_change(f"pull {reference}", "not on this host")
    if plan.directories:
        report.add_change("create directories", *map(str, plan.directories))
    for file in plan.files:
        report.add_change(f"{'remove' if file.content is None else 'write'} {file.path}", *file.causes)
    if plan.serve.causes:
        report.add_change("edit Tailscale Serve", *plan.serve.causes)
    urls = urls_of(specs, plan.observed.tailnet, plan.serve.wanted, predicted=report.check)
    report.rows = [_row(step, specs.get(step.name), urls, outcomes.get(step.name)) for step in plan.steps]
    report.warnings = plan.warnings.lines()
    report.notes = plan.notes.lines() + _notes_on_rows(plan, report.rows, specs)
    for row in report.rows:
        if row.killed:
            report.warnings.append(f"{row.name}: had to be killed and may have lost data; raise its stop_timeout")
        if row.error:
            report.errors.append(f"{row.name}: {row.error}.{_state_after_failure(row)}")
    return report


def _row(step: ContainerStep, spec: Spec | None, urls: Mapping[str, str], outcome: Outcome | None) -> Row:
    row = Row(step.name, step.action, step.causes, url=urls.get(step.name, ""), **vars(outcome) if outcome else {})
    if spec:
        binding = front_binding(spec)
        row.port = binding.port if binding else None
        row.robot_id = spec.env.get("ROBOT_ID", "")
    return row


def _state_after_failure(row: Row) -> str:
    if row.aftermath:
        return f" {row.aftermath}"
    state = {UNDONE: " Its old container is back, and stale.", DOWN: " IT IS DOWN."}.get(row.result, "")
    return state + (f" What the new container wrote is in {row.set_aside}." if row.set_aside else "")


def _notes_on_rows(plan: Plan, rows: list[Row], specs: Mapping[str, Spec]) -> list[str]:
    notes = []
    stale = [row.name for row in rows if row.action == STALE]
    if stale and not plan.request.from_brainctl:
        notes.append(f"Stale containers keep running as they are until named: -e brain_only={','.join(stale[:12])}")
    new = (row for row in rows if row.action == CREATE and row.name != MEMORY and row.url.startswith("http://127."))
    if local := [row for row in new if all(each.address.startswith("127.") for each in specs[row.name].ports)]:
        port = local[0].port
        notes.append(f"A 127.0.0.1 URL opens on the host alone. From elsewhere: ssh -L {port}:127.0.0.1:{port} <host>")
    return notes
