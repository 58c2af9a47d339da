"""The host's side of a visit to a robot: hand its secrets over once its brains are idle, and record the outcome."""

from __future__ import annotations

import time
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ..._deploy.guard import Guard
from ..._docker.spec import Container
from ..._plan.request import Request
from ..._session.session import Session
from ..._settings.host import Host
from . import robots
from .survey import Survey


def hand_over(
    host: Host,
    request: Request,
    robot_ids: Sequence[str],
    *,
    set_up: bool = False,
    on_other_hosts: Collection[str] = (),
    seconds_left: float = 0,
) -> dict[str, dict[str, Any]]:
    """By robot id, what to send it. Call it just before the visit: `waiting` says why it may not be relaunched now.

    `set_up` is for `site`, which sends all that the robot needs. A rotation sends only what it replaced.
    """
    handed_over = {}
    with Session(host, request) as session:
        guard, session.mission_deadline = Guard(session), time.monotonic() + seconds_left
        for robot_id in robot_ids:
            survey = Survey.of(session)
            # A robot that has never been visited may well need no relaunch, which is not worth a wait.
            needs = robots.needs_of(survey).get(robot_id)
            if not set_up or (robot_id in survey.record.on_robots and needs and needs.pending(survey.record, robot_id)):
                guard.wait_for(_brains_of(survey, robot_id))
                survey = Survey.of(session)
            obstacles = {name: guard.obstacle(name, live) for name, live in _brains_of(survey, robot_id).items()}
            waiting = "; ".join(f"its brain {name} is {obstacle}" for name, obstacle in obstacles.items() if obstacle)
            if set_up:
                given = robots.robot_settings(survey, robot_id, is_only_host=robot_id not in on_other_hosts)
            else:
                given = robots.robot_secrets(survey, robot_id)
            handed_over[robot_id] = {**given, "waiting": waiting}
        # The salt of a host that has never rotated anything is not saved yet.
        if set_up and not session.state.features.rekey.on_robots:
            session.save(force=True)
    return handed_over


def _brains_of(survey: Survey, robot_id: str) -> dict[str, Container]:
    return {name: live for name, live in survey.live.items() if live.spec.env.get("ROBOT_ID") == robot_id}


def finish(
    host: Host,
    request: Request,
    receipts: Mapping[str, Collection[str]],
    *,
    close: bool,
    has: Mapping[str, Mapping[str, str]] | None = None,
) -> list[str]:
    """Record the visits to robots, and return those that are done.

    After `close`, asking for the same secrets again replaces them again.
    """
    has = has or {}
    with Session(host, request) as session:
        survey = Survey.of(session)
        record = survey.record
        done = [one for one, given in receipts.items() if robots.record_visit(survey, one, given, has.get(one, {}))]
        if request.check or not (receipts or (close and record.before)):
            return done
        held = {target_id for old in survey.holders().values() for target_id in old}
        # An old value that its target still has is waiting for the inventory to replace it.
        values = {key: record.fingerprint(target.value) for key, target in survey.targets.items()}
        awaited = {key for key, value in values.items() if value in record.retired.get(key, ())}
        record.retired = {key: old for key, old in record.retired.items() if key in held | awaited}
        record.robots = {robot_id: old for robot_id, old in record.robots.items() if old}
        if close:
            record.before = {}
        survey.save(session, done, "its env file matches its brains")
    return done
