"""What keeps a brain from being stopped: the missions in its database, and holds."""

from __future__ import annotations

import json
import sqlite3
from contextlib import closing
from typing import Any

from ansible_collections.binabik.brain.plugins.module_utils._session import mission_reader
from ansible_collections.binabik.brain.plugins.module_utils._settings.holds import duration
from ansible_collections.binabik.brain.plugins.module_utils._state import holds

from ..mutation import as_json_file
from ..oracles import REFUSED, attempt, empty_host, encoded
from ..target import target

_TIME = "2027-01-01T00:00:00.5+01:00"


@target(
    ["go to the dock", _TIME, '{"step": {"status": "running"}}'],
    ["", "1798761600", '"text"'],
    words=("finished", "m-01", '{"type": ', "}", "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "1e999"),
)
def mission_rows(given: list[str]) -> None:
    """Whatever an open mission's free columns hold, the reader answers. It never takes that mission for finished."""
    goal, when, payload = map(encoded, given)
    with empty_host() as layout, closing(sqlite3.connect(path := layout.state / "brain.db")) as database:
        database.executescript(
            "CREATE TABLE missions (id, goal, at); CREATE TABLE mission_events (mission, kind, at, payload)"
        )
        database.executemany("INSERT INTO missions VALUES (?, ?, ?)", [("m-01", "dock", _TIME), ("m-02", goal, when)])
        events = [("m-01", "started", _TIME, ""), ("m-01", "finished", _TIME, ""), ("m-02", "started", when, payload)]
        database.executemany("INSERT INTO mission_events VALUES (?, ?, ?, ?)", events)
        database.commit()
        answer = json.loads(json.dumps(mission_reader.read(str(path))))
    assert (answer["state"], answer.get("mission")) == ("busy", "m-02")


@target("2h", "1h 30m", "0.5d", words=(*"dhms.", "90", "9999999"))
def hold_duration(text: str) -> None:
    seconds = attempt(duration, text)
    assert seconds is REFUSED or (0 < seconds <= 90 * 86400 and duration(f"{seconds}s") == seconds)


@target({"format": 2, "who": "me", "since": "2027-01-01T00:00:00Z", "until": "2999-01-01T00:00:00Z"}, reshape=True)
def hold_record(document: dict[str, Any]) -> None:
    """Only a time in the past ends a hold. Damage does not."""
    with empty_host() as layout:
        (path := holds.hold_file(layout, "main")).parent.mkdir()
        path.write_bytes(as_json_file(document))
        found = holds.load_holds(layout)
    assert found.on("main") or document["until"] < "2999"
    assert not found.on("other")
