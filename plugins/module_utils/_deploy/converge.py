"""Bring a whole host to its settings: observe, plan, apply, report."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from .._base.errors import BrainError, Refused
from .._docker.fleet import leftovers
from .._docker.spec import INSTANCE_LABEL
from .._files.disk import EmptyDisk
from .._files.layout import Account, Layout
from .._plan.model import CHANGES, SWAPS, Observed, Plan
from .._plan.planner import make_plan, resulting_specs
from .._plan.request import Request
from .._session.observe import current_plan
from .._session.plan_report import build_report, standing_notes_after
from .._session.prerequisites import layout_of
from .._session.report import DEFERRED, NOT_BEGUN, Outcome, Report
from .._session.session import Session
from .._settings.host import Host
from .._state.records import State
from .data_renames import apply_renames


def converge(host: Host, request: Request) -> Report:
    """Raises `Refused` or `Unprepared` with nothing changed. A deploy that fails is in the report."""
    if not request.check and not layout_of(host).shared.is_dir():
        # The lock needs this directory, and a refusal must not leave even that.
        with Session(host, replace(request, check=True)) as preview:
            if (plan := plan_for(preview)).missing_prerequisites:
                return Report(missing_prerequisites=plan.missing_prerequisites)
    with Session(host, request) as session:
        return converge_in(session)


def plan_for(session: Session) -> Plan:
    """The plan for the session's settings and request. Raises `Refused`."""
    plan = current_plan(session)
    if plan.faults:
        raise Refused(plan.faults)
    return plan


def converge_in(session: Session) -> Report:
    """Converge inside a session that is open already, for a caller that does more under the same lock.

    It lets go of the lock while it waits for a mission, so read `session.state` again afterwards.
    """
    if session.needs_recovery():
        from .recovery import recover

        refuse_before_recovery(session)
        recover(session)
    plan = plan_for(session)
    if apply_renames(session):
        plan = plan_for(session)
    if session.request.check:
        report = _predict(session, plan)
    elif plan.missing_prerequisites:
        report = Report(missing_prerequisites=plan.missing_prerequisites)
    elif session.request.wait_for_batch and (names := _running_with_new_image(plan)):
        report = Report(missing_prerequisites={"batch": names})
    else:
        report = _apply(session, plan)
    session.add_notices(report)
    return report


def refuse_before_recovery(session: Session) -> None:
    """A run with a mistake in it changes nothing. A fault of an interrupted brain may be one that recovery mends."""
    plan = current_plan(session)
    _, candidates = leftovers(plan.observed.fleet.everything, session.host.prefix)
    interrupted = {each.labels.get(INSTANCE_LABEL) for each in candidates}
    interrupted.update(session.unfinished, session.damaged_swaps)
    if faults := [fault for fault in plan.faults if fault.subject not in interrupted]:
        raise Refused(faults)


def _running_with_new_image(plan: Plan) -> list[str]:
    return [step.name for step in plan.steps if step.new_image and step.live and step.live.is_up]


def _predict(session: Session, plan: Plan) -> Report:
    steps = [step for step in plan.steps if step.action in CHANGES]
    if not any(step.live for step in steps):
        return build_report(plan, resulting_specs(plan), {})
    from .deferral import Deferrals
    from .guard import Guard

    outcomes = {step.name: Outcome() for step in steps}
    missions = Deferrals(Guard(session), steps, outcomes).predict()
    report = build_report(plan, resulting_specs(plan), {name: it for name, it in outcomes.items() if it.waiting_for})
    for name, mission in missions.items():
        report.row(name).mission = mission
    return report


def _apply(session: Session, plan: Plan) -> Report:
    if not (plan.changes_files or plan.serve.causes or any(step.action in CHANGES for step in plan.steps)):
        report = build_report(plan, resulting_specs(plan), {})
        before = _stored_settings(session.state)
        _record_settings(session, plan)
        if _stored_settings(session.state) != before:
            # brainctl and the timers act on these, so an older checkout may not put them back either.
            session.request.before_changes()
        session.state.serve = {str(port): list(entry) for port, entry in plan.serve.wanted.items()}
        session.state.standing_notes = standing_notes_after(plan)
        session.save()
        return report
    from . import apply

    apply.check_serve_access(session, plan)
    pulled = plan.pulls
    for reference in pulled:
        session.request.progress("", f"pulling {reference}")
        session.engine.pull(reference)
    session.begin_changes()
    for reference in pulled:
        session.journal.add(reference, "pulled", "not on this host")
    if pulled:
        # Only now is it known whether a pulled image differs from the one that runs.
        plan = plan_for(session)
        plan.pulls = pulled
    apply.write_files(session, plan)
    _record_settings(session, plan)
    session.save()
    errors: list[str] = []
    outcomes = apply.roll_out(session, plan, errors)
    report = build_report(plan, apply.specs_after(plan, outcomes), outcomes)
    if session.interrupted.is_set() and any(row.result in (NOT_BEGUN, DEFERRED) for row in report.rows):
        errors.append("Interrupted. The brains that had not begun were left as they were.")
    report.errors += errors
    session.state.standing_notes = standing_notes_after(plan)
    with suppress(BrainError):  # On a full disk, the next run shows the notes again.
        session.save()
    return report


def _stored_settings(state: State) -> object:
    return state.settings, {name: (record.settings, record.inventory) for name, record in state.instances.items()}


def _record_settings(session: Session, plan: Plan) -> None:
    """Store the settings in force. A swap stores its own when it commits, so a failed deploy's are never stored."""
    state = session.state
    plan.remember_files(state)
    state.instances.update({step.name: step.record for step in plan.steps if step.record and step.action not in SWAPS})
    if session.request.from_inventory:
        listed = {instance.name: instance for instance in session.host.instances}
        for name, record in state.instances.items():
            if name not in listed or not listed[name].present:
                record.inventory = dict(listed[name].declared) if name in listed else None
    # An inventory may leave every setting at its default.
    has_inventory = any(record.inventory for record in state.instances.values())
    if session.request.from_inventory or not (state.settings or has_inventory):
        state.settings = dict(session.host.declared)


def preview_empty_host(host: Host, request: Request) -> Report:
    """The plan for a machine that cannot be looked at yet, taking it to be empty. It runs on the controller."""
    user = host.user or "<user>"
    layout = Layout(host, Account(user, 0, 0, Path(f"/home/{user}")))
    images = frozenset({host.memory.image, *map(host.image_of, host.present)})
    addresses = {robot: ["pending"] for each in host.present if (robot := each.robot)}
    plan = make_plan(
        layout, replace(request, pending_images=images), Observed(State(), EmptyDisk(), addresses=addresses)
    )
    plan.notes.add("", "The host cannot be inspected before it is prepared, so this plan takes it to be empty.")
    for fault in plan.faults:
        plan.warnings.add("", f"unless the host has it already: {fault}")
    return build_report(plan, resulting_specs(plan), {})
