"""On the host: which robots still have an old secret, and what to send them."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from ..._settings.rotation import HOST_SECRET_VARIABLES, ROBOTS
from .survey import ON_ROBOTS, Survey


@dataclass(frozen=True)
class RobotToDo:
    id: str
    # Each says where a value is on the host, and where it goes on the robot.
    settings: list[str]
    # Why this run must not relaunch it, if it must not.
    waiting: str

    def __str__(self) -> str:
        task = f"robot {self.id} is still to do: copy {'; '.join(self.settings)}; then relaunch its stack"
        return f"{task} ({self.waiting})" if self.waiting else task


def robots_to_do(survey: Survey, kinds: Collection[str] = (ROBOTS,), *, emergency: bool = False) -> list[RobotToDo]:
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
        if not asked & {target.variable for target in targets}:
            waiting = "left from an earlier rotation"
        elif behind and not emergency:
            waiting = f"waiting for {', '.join(behind)} to get the new value"
        else:
            waiting = obstacles.get(robot_id, "outside brain_only" if survey.host.only else "")
        if targets:
            found.append(RobotToDo(robot_id, [f"{one} to its {ON_ROBOTS[one.variable]}" for one in targets], waiting))
    return found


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
    for instance in host.present:
        if host.holds(instance) and instance.name in survey.containers and not emergency:
            found[survey.robot_of(instance)] = f"its brain {instance.name} is held; name it in brain_only"
    return found
