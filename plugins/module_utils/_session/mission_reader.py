"""Find a mission under way in a brain's database. It runs inside the brain, on the standard library alone.

The tables `missions` and `mission_events` are known, and their columns are not. What is known of the values is enough:
a mission's id is `m-<hex>`, and its last event is called `finished`. JSON in a column counts as further columns.
"""

from __future__ import annotations

import json
import re
import sqlite3
import sys
import time
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

Fields = dict[str, Any]

# An open mission is among the latest, since every boot closes those before it. So the cost does not grow with the data.
_MISSIONS, _EVENTS = 50, 5000
_SECONDS = 5
_MISSION_ID = re.compile(r"m-[0-9a-fA-F]+")
_FINISHED = re.compile(r"(mission[._:-]?|\w*(type|kind|event)\.)?finished", re.IGNORECASE)
_ISO_TIME = re.compile(r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(\.\d+)?(?:Z|([+-]\d\d):?(\d\d))?")


def read(path: str, query: str = "") -> Fields:
    """`state` is busy, idle or unknown. The others are `mission`, `since`, `last_finish`, `proven` and `reason`."""
    try:
        # In WAL mode, a reader holds up no writer.
        database = sqlite3.connect(f"file:{path}?mode=ro", uri=True, timeout=1, isolation_level=None)
        try:
            deadline = time.monotonic() + _SECONDS
            database.set_progress_handler(lambda: time.monotonic() > deadline, 10000)
            database.text_factory = lambda raw: raw.decode(errors="replace")
            if query:
                rows = _rows(database, query, 1)
                return {**(_busy(_mission_id(rows[0]), rows) if rows else {"state": "idle"}), "proven": True}
            database.execute("BEGIN")
            missions, events = _latest(database, "missions", _MISSIONS), _latest(database, "mission_events", _EVENTS)
            # One long mission may fill all the rows that were read. The first ones then show how a mission ends.
            first = _rows(database, "SELECT * FROM mission_events", _EVENTS) if len(events) == _EVENTS else []
            return interpret(missions, events, first)
        finally:
            database.close()
    except (sqlite3.Error, sqlite3.Warning) as error:
        return {"state": "unknown", "reason": f"cannot read its database: {error}"}


def _rows(database: sqlite3.Connection, query: str, limit: int) -> list[Fields]:
    cursor = database.execute(query)
    names = [column[0] for column in cursor.description or ()]
    return [dict(_flatten("", {names[i]: value for i, value in enumerate(row)})) for row in cursor.fetchmany(limit)]


def _latest(database: sqlite3.Connection, table: str, limit: int) -> list[Fields]:
    """The table's last rows, oldest first."""
    try:
        return _rows(database, f"SELECT * FROM {table} ORDER BY rowid DESC", limit)[::-1]
    except sqlite3.OperationalError as error:
        if "rowid" not in str(error):
            raise
    # A table WITHOUT ROWID does not keep the order of its rows, so its times have to give it, and then its counters.
    sample = database.execute(f"SELECT * FROM {table}").fetchone() or ()
    times = [place for place, value in enumerate(sample, 1) if _time(value)]
    counters = [place for place, value in enumerate(sample, 1) if isinstance(value, int)]
    order = ", ".join(f"{place} DESC" for place in (*times, *counters, 1))
    return _rows(database, f"SELECT * FROM {table} ORDER BY {order}", limit)[::-1]


def _flatten(name: str, value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str) and value.startswith(("{", '"')) and name.count(".") < 3:
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            value = ""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flatten(f"{name}.{key}" if name else key, inner)
    elif not isinstance(value, list):
        yield name, value


def interpret(missions: list[Fields], events: list[Fields], examples: Sequence[Fields] = ()) -> Fields:
    if not missions and not events:
        return {"state": "idle"}
    id_column = _id_column(missions)
    rows = {row[id_column]: row for row in missions if id_column and row.get(id_column)}
    histories = _events_by_mission(rows, events)
    kind = _kind_column(events, histories) or _kind_column([*examples], _events_by_mission({}, [*examples]))
    if kind is None:
        if len(missions) == len(rows) == 1 and time.time() - max(_times([*missions, *events]), default=0) < 60:
            # A brain's very first mission, with no finished one to learn from, was written to just now.
            return _busy(next(iter(rows)), [*missions, *events])
        return {"state": "unknown", "reason": "its database shows no finished mission to learn the layout from"}
    finished = {mission for mission, history in histories.items() if any(_is_finish(row, kind) for row in history)}
    # Of the missions with no event in sight, the older ones had theirs before the rows that were read.
    newest_seen = max((place for place, mission in enumerate(rows) if mission in histories), default=len(rows))
    for mission in (*list(rows)[newest_seen + 1 :], *reversed(histories)):
        if mission not in finished:
            return {**_busy(mission, [rows.get(mission, {}), *histories.get(mission, ())]), "proven": True}
    finishes = [min(_times([row]), default=0) for row in events if _is_finish(row, kind)]
    return {"state": "idle", "last_finish": max(finishes, default=0), "proven": True}


def _mission_id(row: Fields) -> str:
    return next((value for value in row.values() if _is_id(value)), "")


def _is_id(value: object) -> bool:
    return isinstance(value, str) and bool(_MISSION_ID.fullmatch(value))


def _columns(rows: list[Fields]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def _id_column(rows: list[Fields]) -> str | None:
    """The column with the most mission ids. Another may name a parent mission now and then."""
    counts = {name: sum(_is_id(row.get(name)) for row in rows) for name in _columns(rows)}
    return max(counts, key=lambda name: counts[name]) if any(counts.values()) else None


def _events_by_mission(missions: dict[str, Fields], events: list[Fields]) -> dict[str, list[Fields]]:
    column, by_number = _id_column(events), {}
    if column is None:
        # The events refer to a mission by its number.
        column = next((name for name in _columns(events) if "mission" in name.lower()), "")
        key = next((name for row in missions.values() for name in row if isinstance(row[name], int)), "")
        by_number = {row.get(key): mission for mission, row in missions.items() if key}
    histories: dict[str, list[Fields]] = {}
    for row in events:
        value = row.get(column)
        if mission := value if _is_id(value) or not missions else by_number.get(value):
            histories.setdefault(str(mission), []).append(row)
    return histories


def _is_finish(event: Fields, column: str) -> bool:
    value = event.get(column)
    return isinstance(value, str) and bool(_FINISHED.fullmatch(value))


def _kind_column(events: list[Fields], histories: dict[str, list[Fields]]) -> str | None:
    """The column that names each event. A step's status may say `finished` too, but not once and last in a mission."""
    scores = {}
    for name in _columns(events):
        if any(_is_finish(row, name) for row in events) and all(row.get(name) for row in events):
            marks = [[_is_finish(row, name) for row in history] for history in histories.values()]
            fitting = sum(mark[-1] and sum(mark) == 1 for mark in marks)
            misfitting = sum(any(mark[:-1]) for mark in marks)
            # One mission that has only just finished a step fits too, so a likely status needs more to go by.
            like_status = bool(re.search("stat|result|outcome", name.lower()))
            if fitting > misfitting + like_status:
                scores[name] = (not like_status, fitting - misfitting)
    return max(scores, key=lambda name: scores[name], default=None)


def _time(value: object) -> float | None:
    """Seconds since the epoch, from ISO 8601 or from a count of seconds, or of their thousandths and so on."""
    if isinstance(value, str) and (match := _ISO_TIME.fullmatch(value)):
        day, clock, fraction, hours, minutes = match.groups()
        try:
            moment = datetime.fromisoformat(f"{day}T{clock}{hours or '+00'}:{minutes or '00'}")
        except ValueError:
            return None
        # The year 1 or 1970 is how some programs write no time at all.
        return _time(moment.timestamp() + float(fraction or 0))
    if isinstance(value, (int, float)):
        return next((value / unit for unit in (1, 1e3, 1e6, 1e9) if 1.5e9 < value / unit < 4e9), None)
    return None


def _times(rows: list[Fields]) -> list[float]:
    """Those in the future are deadlines, or of another time zone."""
    times = (_time(value) for row in rows for value in row.values())
    return [each for each in times if each and each < time.time() + 2]


def _busy(mission: str, rows: list[Fields]) -> Fields:
    return {"state": "busy", "mission": mission, "since": min(_times(rows), default=None)}


if __name__ == "__main__":
    print(json.dumps(read(*sys.argv[1:])))
