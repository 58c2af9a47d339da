"""Tell whether a running brain has a mission under way, from its database and its log. Nothing is changed."""

from __future__ import annotations

import inspect
import json
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .._base.clock import epoch
from .._base.errors import BrainError
from .._base.parallel import in_parallel
from .._base.redact import one_line
from .._docker.engine import Engine
from .._docker.helper import execute
from .._docker.spec import Container
from .._settings.contract import DATA_MOUNT, Contract
from . import mission_reader

BUSY, IDLE, UNKNOWN = "busy", "idle", "unknown"
_RUN_PYTHON = 'command -v python3 >/dev/null && exec python3 -I -S "$@"; exec python -I -S "$@"'
_RUN_COMMAND = 'timeout 10 sh -c "$1" >/dev/null 2>&1; echo $?'
_COMMAND_STATES = {"0": IDLE, "75": BUSY}
_MISSION_WORK = re.compile(r"""\bplanner_call\b|\bturn_routed\b.*\bto["']?[=:] ?["']?mission\b""")
_LOG_WINDOW = 60
# A brain writes to its database through a queue, so for this long the log may be ahead of it.
_WRITE_LAG = 3


@dataclass(frozen=True)
class Activity:
    state: str
    # Where they are known: when the mission began, as an ISO time stamp, and its id.
    since: str = ""
    mission: str = ""
    # Why the state is unknown.
    reason: str = ""
    # Whether the check has shown that it can tell a finished mission from an open one, or is the user's own.
    is_proven: bool = False

    def __str__(self) -> str:
        since = f" since {self.since}" if self.since else ""
        detail = self.mission or self.reason
        return f"{self.state}{since}{f' ({detail})' if detail else ''}"


def activities(engine: Engine, contract: Contract, brains: Mapping[str, Container]) -> dict[str, Activity]:
    found = in_parallel(lambda brain: activity_of(engine, contract, brain), brains.values(), 8)
    return dict(zip(brains, found, strict=True))


def activity_of(engine: Engine, contract: Contract, brain: Container) -> Activity:
    """Never raises: a brain that cannot be asked is unknown."""
    if brain.status == "paused":
        return Activity(UNKNOWN, reason="it is paused")
    if brain.status != "running":
        return Activity(IDLE)
    replaced = contract.mission_command or contract.mission_query
    # The database is read last, so that its answer is the fresher one when a stop follows.
    work = [] if replaced else _recent_mission_work(engine, brain)
    reading = _ask(engine, contract, brain)
    is_proven = reading.get("proven", False)
    if reading["state"] == BUSY:
        return Activity(BUSY, _stamp(reading.get("since")), reading.get("mission", ""), is_proven=is_proven)
    # Work that was logged before the last mission finished belongs to that mission. Its time may be cut to the second.
    last_finish = reading.get("last_finish") or 0
    if work := [moment for moment in work if moment > min(last_finish + 1, time.time() - _WRITE_LAG)]:
        return Activity(BUSY, _stamp(work[0]), is_proven=is_proven)
    return Activity(reading["state"], reason=reading.get("reason", ""), is_proven=is_proven)


def run_python(engine: Engine, container: str, what: str, program: str, *arguments: str) -> str:
    """The output of a program that is run in a container, with whichever Python its image has."""
    return execute(engine, container, what, "sh", "-c", _RUN_PYTHON, "sh", "-c", program, *arguments)


def _ask(engine: Engine, contract: Contract, brain: Container) -> dict[str, Any]:
    """Only the brain's own container is sure to have the right to read its database."""
    try:
        if command := contract.mission_command:
            code = execute(engine, brain.id, "run mission_command", "sh", "-c", _RUN_COMMAND, "sh", command).strip()
            if code in _COMMAND_STATES:
                return {"state": _COMMAND_STATES[code], "proven": True}
            return {"state": UNKNOWN, "reason": f"mission_command exited with code {code}"}
        reader = (inspect.getsource(mission_reader), f"{DATA_MOUNT}/brain.db", contract.mission_query or "")
        reading: dict[str, Any] = json.loads(run_python(engine, brain.id, "read its database", *reader))
        # It comes from inside a customer's container, and must not be able to end the run for everyone.
        times = (reading.get("since") or 0, reading.get("last_finish") or 0)
        if reading["state"] not in (BUSY, IDLE, UNKNOWN) or not all(0 <= each < 1e10 for each in times):
            raise ValueError("the reading makes no sense")
        return {**reading, **{key: one_line(str(reading.get(key, "")))[:200] for key in ("mission", "reason")}}
    except (BrainError, ValueError, LookupError, TypeError, AttributeError) as error:
        return {"state": UNKNOWN, "reason": str(error).partition("\n")[0]}


def _recent_mission_work(engine: Engine, brain: Container) -> list[float]:
    """When this start of the brain logged work on a mission, within the last minute."""
    since = max(time.time() - _LOG_WINDOW, epoch(brain.started_at))
    try:
        with engine.api(f"read the log of {brain.name}") as api:
            log = api.logs(brain.id, timestamps=True, since=int(since), tail=5000).decode(errors="replace")
    except BrainError:
        return []
    lines = (line.partition(" ") for line in log.split("\n"))
    return [epoch(stamp) for stamp, _, text in lines if _MISSION_WORK.search(text) and epoch(stamp) >= since]


def _stamp(moment: float | None) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(moment)) if moment else ""
