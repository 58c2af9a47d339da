"""On the host: which robots lack a secret or still have an old one, and what to send them."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from ..._plan.robots import RobotNeeds, needs_by_robot
from ..._settings.rotation import HOST_SECRET_VARIABLES, ROBOTS
from .survey import ON_ROBOTS, Survey


@dataclass(frozen=True)
class RobotToDo:
    id: str
    # Each says where a value is on the host, and where it goes on the robot.
    settings: str
    # Why this run must not relaunch it, if it must not.
    waiting: str

    def __str__(self) -> str:
        task = f"robot {self.id} is still to do: {self.settings}; then relaunch its stack"
        return f"{task} ({self.waiting})" if self.waiting else task


def robots_to_do(
    survey: Survey, kinds: Collection[str] = (ROBOTS,), chosen: Collection[str] = (), *, emergency: bool = False
) -> list[RobotToDo]:
    """Only those that lack a secret of these kinds, or one of the `chosen` targets, are ready for this run."""
    asked = {variable for kind, variable in HOST_SECRET_VARIABLES.items() if kind in kinds or ROBOTS in kinds}
    obstacles, found = _obstacles(survey, emergency), []
    # By robot id and target. Memory has no robot id, and holds up every robot.
    holders: dict[tuple[str, str], list[str]] = {}
    for name, old in survey.holders().items():
        for target_id in old:
            holders.setdefault((survey.containers[name].get("ROBOT_ID", ""), target_id), []).append(name)
    for robot_id in sorted(survey.record.robots):
        targets = [survey.targets[target_id] for target_id in _outdated(survey, robot_id)]
        behind = sorted({name for one in targets for key in (robot_id, "") for name in holders.get((key, one.id), ())})
        if not any(target.variable in asked or target.id in chosen for target in targets):
            waiting = "left from an earlier rotation"
        elif behind and not emergency:
            waiting = f"waiting for {', '.join(behind)} to get the new value"
        else:
            waiting = obstacles.get(robot_id, "outside brain_only" if survey.host.only else "")
        if targets:
            found.append(
                RobotToDo(
                    robot_id, "copy " + "; ".join(f"{one} to its {ON_ROBOTS[one.variable]}" for one in targets), waiting
                )
            )
    return found


def robots_to_set_up(survey: Survey) -> list[RobotToDo]:
    """For `site`: the robots of its brains that are not known to have what those brains run with.

    The robot of a brain that the run names is looked at in any case, and has no `settings` if nothing is pending.
    """
    obstacles, found = _obstacles(survey, emergency=False), []
    for robot_id, needs in needs_of(survey).items():
        pending = needs.pending(survey.record, robot_id)
        if robot_id in obstacles and (pending or survey.host.only):
            settings = f"set {needs.describe(survey.layout, robot_id, pending)}" if pending else ""
            found.append(RobotToDo(robot_id, settings, obstacles[robot_id]))
    return found


def needs_of(survey: Survey) -> dict[str, RobotNeeds]:
    return needs_by_robot({name: live.spec.env for name, live in survey.live.items()}, survey.layout)


def robot_settings(survey: Survey, robot_id: str, *, is_only_host: bool) -> dict[str, Any]:
    """All that the robot needs, as `robot_secrets` has it. These may be added to its file.

    The first time, they replace whatever is there, unless that may be what another host gave it.
    """
    record, secrets = survey.record, {}
    known = record.on_robots.get(robot_id, {})
    retired = [old for fingerprints in record.robots.get(robot_id, {}).values() for old in fingerprints]
    for variable, values in needs_of(survey).get(robot_id, RobotNeeds()).values.items():
        old = [known[variable], *retired] if variable in known else retired
        replaces_any = variable in survey.host.overwrite or (variable not in known and is_only_host)
        secrets[variable] = [{"value": value, "old": old, "replaces_any": replaces_any} for value in values]
    return {"salt": record.salt, "secrets": secrets, "adds": True}


def record_visit(survey: Survey, robot_id: str, receipts: Collection[str], has: Mapping[str, str]) -> bool:
    """`has` are the fingerprints of what its stack now runs with. Returns whether that took it off a list."""
    record, needs = survey.record, needs_of(survey).get(robot_id, RobotNeeds())
    was_pending = bool(needs.pending(record, robot_id))
    record.on_robots.setdefault(robot_id, {}).update(has)
    targets = (survey.targets[target_id] for target_id in _outdated(survey, robot_id))
    delivered = [_receipt(survey, one.id) for one in targets if record.fingerprint(one.value) in has.values()]
    return mark_done(survey, robot_id, [*receipts, *delivered]) or (was_pending and not needs.pending(record, robot_id))


def record_done_by_hand(survey: Survey, robot_id: str) -> bool:
    values = needs_of(survey).get(robot_id, RobotNeeds()).values
    has = {variable: survey.record.fingerprint(candidates[0]) for variable, candidates in values.items()}
    was_listed = mark_done(survey, robot_id)
    return (bool(has) and record_visit(survey, robot_id, (), has)) or was_listed


def robot_secrets(survey: Survey, robot_id: str) -> dict[str, Any]:
    """The robot's new secrets, each with the fingerprints of the values that it may replace."""
    secrets: dict[str, list[dict[str, Any]]] = {}
    for target_id, old in _outdated(survey, robot_id).items():
        target = survey.targets[target_id]
        secret = {"value": target.value, "old": sorted(old), "receipt": _receipt(survey, target_id)}
        secrets.setdefault(ON_ROBOTS[target.variable], []).append(secret)
    return {"salt": survey.record.salt, "secrets": secrets}


def mark_done(survey: Survey, robot_id: str, receipts: Collection[str] | None = None) -> bool:
    """Forget all that a robot needed, or what it has receipts for. Returns whether that took it off the list."""
    if not (needed := _outdated(survey, robot_id)):
        return False
    for target_id in needed:
        if receipts is None or _receipt(survey, target_id) in receipts:
            del survey.record.robots[robot_id][target_id]
    return not _outdated(survey, robot_id)


def _outdated(survey: Survey, robot_id: str) -> dict[str, set[str]]:
    return survey.record.outdated(survey.record.robots.get(robot_id, {}), survey.targets)


def _receipt(survey: Survey, target_id: str) -> str:
    """It is void once another rotation has replaced the value."""
    return survey.record.fingerprint(f"{target_id} {survey.targets[target_id].value}")


def _obstacles(survey: Survey, emergency: bool) -> dict[str, str]:
    """For the robots of the brains in this run: a relaunch ends a mission just as a restart does."""
    host, found = survey.host, {}
    for instance in host.present:
        if host.selects(instance.name):
            found[survey.robot_of(instance)] = ""
    held = set() if emergency else survey.held() & survey.containers.keys()
    for instance in host.present:
        if instance.name in held:
            found[survey.robot_of(instance)] = f"its brain {instance.name} is held; name it in brain_only"
    return found
