"""Turn a plan, and the outcomes of carrying it out, into a report."""

from __future__ import annotations

import time
from collections.abc import Mapping

from .._base.clock import epoch
from .._docker.spec import Spec
from .._plan.https import urls_of
from .._plan.model import CREATE, STALE, UNCHANGED, ContainerStep, Plan, Remarks
from .._plan.ports import front_binding
from .._settings.contract import MEMORY
from .report import DEFERRED, DOWN, UNDONE, Outcome, Report, Row

LOOPING, UNSTABLE = "looping", "unstable"


def build_report(plan: Plan, specs: Mapping[str, Spec], outcomes: Mapping[str, Outcome]) -> Report:
    """`specs` are the containers that exist afterwards, and `outcomes` is empty for a plan that was not applied."""
    report = Report(check=plan.request.check, missing_prerequisites=plan.missing_prerequisites)
    for reference in plan.pulls:
        report.add_change(f"pull {reference}", "not on this host")
    if plan.directories:
        report.add_change("create directories", *map(str, plan.directories))
    for path in plan.modes.keys() - plan.directories.keys():
        report.add_change("set permissions", f"{path} becomes {plan.modes[path]:04o}")
    if plan.pricing_from:
        report.add_change(f"seed {plan.layout.pricing}", "a customer's brain may only read it")
    for file in plan.files:
        report.add_change(f"{'remove' if file.content is None else 'write'} {file.path}", *file.causes)
    if plan.serve.causes:
        report.add_change("edit Tailscale Serve", *plan.serve.causes)
    urls = urls_of(specs, plan.observed.tailnet, plan.serve.wanted, predicted=report.check)
    report.rows = [_row(step, specs.get(step.name), urls, outcomes.get(step.name)) for step in plan.steps]
    report.warnings = plan.warnings.lines()
    report.notes = [*plan.notes.lines(), *_new_standing_notes(plan), *_notes_on_rows(plan, report.rows, specs)]
    _report_deferred(plan, report)
    for step, row in zip(plan.steps, report.rows, strict=True):
        _report_crashes(plan, step, row, report)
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


def _report_deferred(plan: Plan, report: Report) -> None:
    """A run fails for a brain that it named and could not change."""
    request = plan.request
    named = request.named(plan.host)
    for row in (row for row in report.rows if row.result == DEFERRED):
        interrupt = request.phrase(f"-e brain_only={row.name} -e brain_interrupt=true", "--interrupt")
        text = f"{row.name}: not changed yet: {row.waiting_for}. Run again later, or go ahead anyway with {interrupt}"
        (report.errors if row.name in named and not request.check else report.warnings).append(text)


def _report_crashes(plan: Plan, step: ContainerStep, row: Row, report: Report) -> None:
    """Between two crashes a looping container is running, and only Docker's count of its restarts shows it."""
    live = step.live
    if step.action not in (UNCHANGED, STALE) or not (live and live.restart_count) or live.status == "exited":
        return
    uptime = time.time() - epoch(live.started_at) if live.is_up else 0
    repeatedly = live.restart_count > 1
    if uptime > (600 if repeatedly else 60):
        return
    is_looping = repeatedly and uptime < 60
    crashes = f"it crashed {f'{live.restart_count} times, last' if repeatedly else 'once,'} {uptime:.0f} s ago"
    row.causes = [crashes, *row.causes]
    if step.action == UNCHANGED:
        row.action = LOOPING if is_looping else UNSTABLE
    # Other operations go on, since one brain's trouble must not block their work on the rest.
    fails = is_looping and plan.request.command == "site" and plan.host.selects(step.name) and not report.check
    (report.errors if fails else report.warnings).append(f"{step.name}: {crashes}; see `brainctl logs {step.name}`")


def _new_standing_notes(plan: Plan) -> list[str]:
    new, shown = Remarks(), plan.observed.state.standing_notes
    for subject, text in plan.standing_notes.pairs():
        if text not in shown.get(subject, ()):
            new.add(subject, text)
    return new.lines()


def standing_notes_after(plan: Plan) -> dict[str, list[str]]:
    """The standing notes for the host's state: this plan's, and the earlier ones on what it did not look at."""
    listed = {step.name for step in plan.steps}
    notes = {
        subject: list(texts)
        for subject, texts in plan.observed.state.standing_notes.items()
        if not plan.host.selects(subject) and subject in {"", *listed}
    }
    for subject, text in plan.standing_notes.pairs():
        if text not in notes.setdefault(subject, []):
            notes[subject].append(text)
    return notes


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
