"""Rotate a host's own secrets: record the old values, have the engine deploy new ones, and say what is left to do."""

from __future__ import annotations

import secrets
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..._base.errors import Fault, Refused, suggestion
from ..._base.text import name_some
from ..._deploy.converge import plan_for, refuse_before_recovery
from ..._deploy.recovery import recover
from ..._plan.request import Request
from ..._session.report import DEFERRED, Report
from ..._session.session import Session
from ..._settings.contract import MEMORY
from ..._settings.environment import MEMORY_KEYS, uses_store
from ..._settings.host import Host
from ..._settings.rotation import COMPROMISED, HOST_SECRET_VARIABLES, KINDS, OWN_SECRETS
from . import robots
from .redeploy import aim_at, redeploy
from .robots import RobotToDo
from .survey import ON_ROBOTS, Survey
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
            "to_do": {robot.id: str(robot) for robot in self.robots if robot.settings},
            "ready": [robot.id for robot in self.robots if not robot.waiting],
            "deferred": [row.name for row in self.rows if row.result == DEFERRED],
        }


@dataclass
class _Work:
    """What a rotation is about to do. The survey has the new values, and its record has the old ones."""

    survey: Survey
    candidates: list[Target]
    chosen: list[Target]
    # Those that an unfinished rotation has replaced already.
    resumed: set[Target]
    # By target id.
    new: dict[str, str]
    # The containers to recreate.
    names: set[str]


def rotate(
    host: Host,
    request: Request,
    kinds: Sequence[str],
    done_by_hand: Collection[str] = (),
    *,
    older_than: float = 0,
    also: Collection[str] = (),
) -> RotationReport:
    """Raises `Refused` with nothing changed. The rotation stays open, for a rerun to resume, until `visits.finish`.

    `also` are brains with a new credential for their secret store, so that one recreate serves both.
    """
    if unknown := [kind for kind in kinds if kind not in KINDS]:
        raise Refused(Fault("", kind, f"is no kind of host secret; {suggestion(kind, KINDS)}") for kind in unknown)
    if COMPROMISED in kinds and not host.only:
        raise Refused([Fault("", "brain_only", "is required: the brains that are compromised")])
    request = replace(request, from_inventory=False, emergency=request.emergency or COMPROMISED in kinds)
    with Session(host, request) as session:
        work = _prepare(session, kinds, older_than, also)
        if (work.chosen or also) and session.needs_recovery():
            refuse_before_recovery(session)
            recover(session)
            session.retarget(host, request)
            work = _prepare(session, kinds, older_than, also)
        survey = work.survey
        marked_done = [robot_id for robot_id in done_by_hand if robots.record_done_by_hand(survey, robot_id)]
        report = _carry_out(session, work, marked_done)
        if request.check:
            survey.containers = {name: env for name, env in survey.containers.items() if name not in work.names}
        else:
            session.retarget(survey.host, request)
            survey = Survey.of(session)
    report.notes += _notes_on(survey, kinds, work)
    chosen_ids = {target.id for target in work.chosen}
    leftovers = leftover_lines(survey, chosen_ids)
    (report.errors if request.emergency else report.warnings).extend(leftovers)
    if COMPROMISED in kinds and work.chosen:
        report.errors += exposure_lines(survey)
    owned = [target for target in work.chosen if target.source]
    report.warnings += dict.fromkeys(_cut_off_notice(target) for target in owned if request.emergency)
    to_edit = list(dict.fromkeys(_what_to_edit(target) for target in owned if not request.emergency))
    to_do = robots.robots_to_do(survey, kinds, chosen_ids, emergency=request.emergency)
    return RotationReport(**vars(report), robots=to_do, to_edit=to_edit)


def _prepare(session: Session, kinds: Sequence[str], older_than: float, also: Collection[str]) -> _Work:
    """Changes nothing, and points the session at the containers that have an old value."""
    survey, emergency = Survey.of(session), session.request.emergency
    candidates = survey.choose(kinds)
    # An emergency never resumes: the value that the last run made may be the one that leaked.
    resumed = set() if emergency else set(filter(survey.record.is_replaced, candidates))
    unfinished = {target_id for old in survey.holders().values() for target_id in old}
    if older_than:
        resumed.update(one for one in candidates if one.id in unfinished and survey.days_old(one) <= older_than)
    due = [one for one in candidates if one not in resumed and (not older_than or survey.days_old(one) > older_than)]
    if faults := list(survey.manifest_faults(due)):
        raise Refused(faults)
    # In an emergency a value that the inventory owns is replaced too. The host then refuses to take it back.
    new = _new_values(survey, [target for target in due if emergency or not target.source])
    survey.retire(due, new)
    survey.targets.update({key: replace(survey.targets[key], value=value) for key, value in new.items()})
    if COMPROMISED in kinds:
        survey.expose(survey.host.only)
        # Whichever brain shares a leaked secret has to change too, or that secret would go on working.
        survey.host = replace(survey.host, only=())
        free = {name for name, record in session.state.instances.items() if record.settings}
    else:
        free = {instance.name for instance in survey.host.present if survey.host.selects(instance.name)}
    free -= set() if emergency else survey.held()
    chosen = [*due, *resumed]
    chosen_ids = {target.id for target in chosen}
    names = {name for name, old in survey.holders().items() if old & chosen_ids and name in {*free, MEMORY}}
    names.update(also)
    if new or names:
        aim_at(session, survey.live, names, edits_for(survey.targets, new))
        if session.request.check:
            session.retarget(session.host, replace(session.request, pending_identities=frozenset(also)))
    return _Work(survey, candidates, chosen, resumed, new, names)


def _new_values(survey: Survey, targets: Sequence[Target]) -> dict[str, str]:
    """By target id. Each gets its own, except that brains which share a secret with one robot go on sharing it."""
    robot_ids = {instance.name: survey.robot_of(instance) for instance in survey.host.present}
    values: dict[object, str] = {}
    new = {}
    for target in targets:
        robot_id = robot_ids.get(target.subject) if target.variable in ON_ROBOTS else None
        group = (robot_id, target.variable, target.value) if robot_id else target.id
        new[target.id] = values.setdefault(group, secrets.token_hex(32))
    return new


def _carry_out(session: Session, work: _Work, marked_done: Sequence[str]) -> Report:
    deploys = bool(work.new or work.names)
    if (work.chosen or deploys or marked_done) and not session.request.check:
        if deploys:
            plan_for(session)
        work.survey.save(session, marked_done, _BY_HAND)
    report = redeploy(session) if deploys else Report(check=session.request.check)
    # The planner's notes are advice for `site`.
    report.notes = []
    session.add_notices(report)
    for robot_id in marked_done:
        report.add_change(f"mark robot {robot_id} as done", _BY_HAND)
    return report


def find_robots_to_set_up(host: Host, request: Request) -> RotationReport:
    with Session(host, replace(request, check=True)) as session:
        return RotationReport(check=request.check, robots=robots.robots_to_set_up(Survey.of(session)))


def exposure_lines(survey: Survey) -> Iterator[str]:
    for variable, names in survey.still_exposed().items():
        yield (
            f"{variable} was in a compromised brain and is still in use, in {name_some(names)}; only its issuer can "
            "replace it: put a new one in the inventory or the env file, run site for those brains, and revoke the old"
        )


def _cut_off_notice(target: Target) -> str:
    entry = f" (the entry for {target.robot_id})" if target.robot_id else ""
    return (
        f"the inventory's {target.variable} no longer works, and a generated one has taken its place in "
        f"{target.path if target.path.is_absolute() else 'the secrets file'}; before the next site, replace or remove "
        f"{target.source}{entry}"
    )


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


def _notes_on(survey: Survey, kinds: Sequence[str], work: _Work) -> Iterator[str]:
    chosen, found = work.chosen, {target.variable for target in work.candidates}
    variables = {target.variable for target in chosen}
    for variable in (HOST_SECRET_VARIABLES[kind] for kind in kinds if kind in HOST_SECRET_VARIABLES):
        if variable not in found:
            yield f"No brain in this run has {variable} in its files, so there was none to rotate."
        elif variable not in variables:
            yield f"No {variable} was due for rotation."
    if OWN_SECRETS in kinds:
        yield "Secrets that are shared with other brains were kept. To replace those too: -e brain_rotate=compromised"
    if work.resumed:
        done = name_some(sorted(target.variable for target in work.resumed))
        yield f"An unfinished rotation had replaced {done} already, and this run continues it."
    if keys := [str(one.path) for one in chosen if one.variable == "OPERATOR_KEY" and not one.source]:
        yield f"Give clients the new OPERATOR_KEY, from {name_some(keys)}."
    if "ADMIN_SECRET_KEY" in variables:
        yield "A new ADMIN_SECRET_KEY ends every admin login. To change the password, set a new ADMIN_PASSWORD_HASH."
    with_store = [name for name, env in survey.containers.items() if uses_store(env)]
    if (named := list(filter(survey.host.selects, with_store))) and variables - set(MEMORY_KEYS):
        yield f"{name_some(named)}: a secret of the same name in the secret store wins, and was not rotated."
