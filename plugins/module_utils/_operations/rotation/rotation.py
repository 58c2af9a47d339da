"""Rotate a host's own secrets: record the old values, have the engine deploy new ones, and say what is left to do."""

from __future__ import annotations

import secrets
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..._base.errors import Fault, Refused, suggestion
from ..._base.text import name_some
from ..._deploy.converge import converge_in, plan_for
from ..._deploy.recovery import recover
from ..._plan.request import Request
from ..._session.report import Report
from ..._session.session import Session
from ..._settings.contract import MEMORY
from ..._settings.environment import MEMORY_KEYS, uses_store
from ..._settings.host import Host
from ..._settings.rotation import HOST_SECRET_VARIABLES, KINDS
from ..._settings.validate import parse_host
from ..._state.records import stored_settings
from .robots import RobotToDo, mark_done, robot_secrets, robots_to_do
from .survey import Survey
from .targets import Target, edits_for

_BY_HAND = "done by hand"


@dataclass
class RotationReport(Report):
    robots: list[RobotToDo] = field(default_factory=list)
    # For each secret that the host does not own, what to edit.
    to_edit: list[str] = field(default_factory=list)

    def as_dict(self) -> dict[str, Any]:
        return {
            **super().as_dict(),
            "to_edit": self.to_edit,
            "to_do": {robot.id: str(robot) for robot in self.robots},
            "ready": [robot.id for robot in self.robots if not robot.waiting],
        }


def rotate(host: Host, request: Request, kinds: Sequence[str], done_by_hand: Collection[str] = ()) -> RotationReport:
    """Raises `Refused` with nothing changed. The rotation stays open, for a rerun to resume, until `finish`."""
    if unknown := [kind for kind in kinds if kind not in KINDS]:
        raise Refused(Fault("", kind, f"is no kind of host secret; {suggestion(kind, KINDS)}") for kind in unknown)
    with Session(host, replace(request, from_inventory=False)) as session:
        recover(session)
        survey = Survey.of(session)
        marked_done = [robot_id for robot_id in done_by_hand if mark_done(survey, robot_id)]
        chosen = survey.choose(kinds)
        # An emergency never resumes: the value that the last run made may be the one that leaked.
        resumed = set() if request.emergency else set(filter(survey.record.is_replaced, chosen))
        due = [target for target in chosen if target not in resumed]
        if faults := list(survey.manifest_faults(due)):
            raise Refused(faults)
        survey.retire(due)
        new = {target.id: secrets.token_hex(32) for target in due if not target.source}
        survey.targets.update({key: replace(survey.targets[key], value=value) for key, value in new.items()})
        report, renewed = _deploy(session, survey, chosen, new)
        # The engine's own notes are advice for `site`.
        report.notes = list(_notes_on(survey, kinds, chosen, resumed))
        report.changes.update({f"mark robot {robot_id} as done": [_BY_HAND] for robot_id in marked_done})
        if request.check:
            survey.containers = {name: env for name, env in survey.containers.items() if name not in renewed}
        else:
            if marked_done:
                _save(session, survey, marked_done, _BY_HAND)
            session.retarget(host, request)
            survey = Survey.of(session)
    (report.errors if request.emergency else report.warnings).extend(leftover_lines(survey, {one.id for one in chosen}))
    to_edit = list(dict.fromkeys(_what_to_edit(target) for target in chosen if target.source))
    return RotationReport(
        **vars(report), robots=robots_to_do(survey, kinds, emergency=request.emergency), to_edit=to_edit
    )


def hand_over(host: Host, request: Request, robot_ids: Sequence[str]) -> dict[str, dict[str, Any]]:
    with Session(host, replace(request, check=True)) as session:
        survey = Survey.of(session)
    return {robot_id: robot_secrets(survey, robot_id) for robot_id in robot_ids}


def finish(host: Host, request: Request, receipts: Mapping[str, Collection[str]], *, close: bool) -> list[str]:
    """Mark robots as done, and return them. After `close`, asking for the same secrets again replaces them again."""
    with Session(host, request) as session:
        survey = Survey.of(session)
        record = survey.record
        done = [robot_id for robot_id, given in receipts.items() if mark_done(survey, robot_id, given)]
        if request.check or not (receipts or record.before):
            return done
        held = {target_id for old in survey.holders().values() for target_id in old}
        # An old value that its target still has is waiting for the inventory to replace it.
        awaited = {
            key for key, one in survey.targets.items() if record.fingerprint(one.value) in record.retired.get(key, ())
        }
        record.retired = {key: old for key, old in record.retired.items() if key in held | awaited}
        record.robots = {robot_id: old for robot_id, old in record.robots.items() if old}
        if close:
            record.before = {}
        _save(session, survey, done, "updated and relaunched")
    return done


def _deploy(
    session: Session, survey: Survey, chosen: Sequence[Target], new: Mapping[str, str]
) -> tuple[Report, set[str]]:
    """Recreate only what has an old value, with the settings and image that it runs with now."""
    host, request = session.host, session.request
    chosen_ids = {target.id for target in chosen}
    free = {
        instance.name
        for instance in host.present
        if host.selects(instance.name) and (not host.holds(instance) or request.emergency)
    }
    names = {name for name, old in survey.holders().items() if old & chosen_ids and name in {*free, MEMORY}}
    if new or names:
        edits, images = edits_for(survey.targets, new), {name: survey.images[name] for name in names}
        session.retarget(
            _as_deployed(session, survey, names), replace(request, edits=edits, images=images, user_only=host.only)
        )
    if chosen and not request.check:
        if new or names:
            plan_for(session)
        _save(session, survey)
    report = converge_in(session) if new or names else Report(check=request.check)
    report.errors += [f"run site first: {'; '.join(reasons)}" for reasons in report.missing_prerequisites.values()]
    return report, names


def _as_deployed(session: Session, survey: Survey, names: Collection[str]) -> Host:
    """An edit of the inventory that has not been deployed yet must not go live with a rotation."""
    wanted = session.host
    stored = parse_host({**wanted.declared, **stored_settings(session.state, survey.containers)})
    known = {instance.name for instance in stored.instances}
    held = {instance.name for instance in wanted.present if instance.hold}
    deployed = [replace(instance, hold=instance.name in held) for instance in stored.instances]
    return replace(
        stored,
        # The engine refuses a container that it has no settings for, and says to adopt it.
        instances=(*deployed, *(instance for instance in wanted.present if instance.name not in known)),
        # No name at all would mean every brain.
        only=tuple(sorted(names)) or ("",),
        allow_cutoff=wanted.allow_cutoff or session.request.emergency,
    )


def _save(session: Session, survey: Survey, robots_done: Sequence[str] = (), why: str = "") -> None:
    session.begin_changes()
    survey.record.store_in(session.state)
    session.save()
    for robot_id in robots_done:
        session.journal.add(f"robot {robot_id}", "has the new secrets", why)


def leftover_lines(survey: Survey, among: Collection[str]) -> Iterator[str]:
    names: dict[str, list[str]] = {}
    for name, target_ids in sorted(survey.holders().items()):
        for variable in sorted({survey.targets[key].variable for key in target_ids if key in among}):
            names.setdefault(variable, []).append(name)
    for variable, brains in names.items():
        yield (
            f"the old {variable} is still in the container of {name_some(brains, 1000)}; "
            f"recreate with site -e brain_only={','.join(brains)}"
        )


def _what_to_edit(target: Target) -> str:
    entry = f" (the entry for {target.robot_id})" if target.robot_id else ""
    then = "" if target.variable in ("OPERATOR_KEY", "ADMIN_SECRET_KEY") else ", and rotate with brain_rotate=robots"
    remedy = f"edit {target.source}{entry}, then run site{then}"
    return f"{target.variable} was not rotated, since the inventory owns it: {remedy}"


def _notes_on(
    survey: Survey, kinds: Sequence[str], chosen: Sequence[Target], resumed: Collection[Target]
) -> Iterator[str]:
    variables = {target.variable for target in chosen}
    for variable in (
        HOST_SECRET_VARIABLES[kind]
        for kind in kinds
        if kind in HOST_SECRET_VARIABLES and HOST_SECRET_VARIABLES[kind] not in variables
    ):
        yield f"No brain in this run has {variable} in its files, so there was none to rotate."
    if resumed:
        done = name_some(sorted(target.variable for target in resumed))
        yield f"An unfinished rotation had replaced {done} already, and this run continues it."
    if keys := [str(one.path) for one in chosen if one.variable == "OPERATOR_KEY" and not one.source]:
        yield f"Give clients the new OPERATOR_KEY, from {name_some(keys)}."
    if "ADMIN_SECRET_KEY" in variables:
        yield "A new ADMIN_SECRET_KEY ends every admin login. To change the password, set a new ADMIN_PASSWORD_HASH."
    with_store = [name for name, env in survey.containers.items() if uses_store(env)]
    if (named := list(filter(survey.host.selects, with_store))) and variables - set(MEMORY_KEYS):
        yield f"{name_some(named)}: a secret of the same name in the secret store wins, and was not rotated."
