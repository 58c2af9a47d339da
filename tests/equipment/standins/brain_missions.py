"""The stand-in brain's missions. The real tables' columns are unknown, so they come in several layouts."""

import json
import os
import threading
import time

from .wire import background, log

# What became of each mission, for tests to check against: lines of "<id> started|completed|halted|closed <time>".
LEDGER = "/app/data/missions.log"
# By name: the tables, the statement that adds a mission, and the one that adds an event.
LAYOUTS = {
    "plain": (
        "missions (id TEXT PRIMARY KEY, goal TEXT, started_at TEXT)",
        "mission_events (id INTEGER PRIMARY KEY, mission_id TEXT, kind TEXT, at TEXT)",
        "missions VALUES (:id, 'fetch the box', :iso)",
        "mission_events VALUES (NULL, :id, :kind, :iso)",
    ),
    "json": (
        "missions (document TEXT)",
        "mission_events (document TEXT)",
        "missions VALUES (:mission_json)",
        "mission_events VALUES (:event_json)",
    ),
    # Events name a mission by its number, and a step's status says "finished" too. Times are in milliseconds.
    "numbered": (
        "missions (n INTEGER PRIMARY KEY, uid TEXT, t INTEGER)",
        "mission_events (mission_n INTEGER, status TEXT, what TEXT, t INTEGER)",
        "missions VALUES (NULL, :id, CAST(:seconds * 1000 AS INTEGER))",
        "mission_events SELECT n, CASE :kind WHEN 'step' THEN 'finished' ELSE 'ok' END, :kind, t FROM missions"
        " WHERE uid = :id",
    ),
    # No rowid, and SQLite's own time format, in whole seconds.
    "keyed": (
        "missions (key TEXT PRIMARY KEY, parent TEXT, opened TEXT) WITHOUT ROWID",
        "mission_events (key TEXT, seq INTEGER, e TEXT, stamp TEXT, PRIMARY KEY (key, seq)) WITHOUT ROWID",
        "missions VALUES (:id, (SELECT max(key) FROM missions), datetime('now'))",
        "mission_events SELECT :id, count(*), 'MISSION_' || upper(:kind), datetime('now') FROM mission_events",
    ),
    # Nested JSON in a blob, and a mission's row has no time.
    "nested": (
        "missions (c0 BLOB)",
        "mission_events (c0 REAL, c1 BLOB)",
        "missions VALUES (CAST(:id AS BLOB))",
        """mission_events VALUES (:seconds, CAST('{"v": 1, "data": ' || :event_json || '}' AS BLOB))""",
    ),
    # A wide table with a JSON payload that mentions other missions, and times in nanoseconds.
    "wide": (
        "missions (robot TEXT, mission TEXT, outcome TEXT, ns INTEGER)",
        "mission_events (payload TEXT, ns INTEGER, name TEXT, level TEXT, mission TEXT)",
        "missions VALUES ('rap-1', :id, NULL, CAST(:seconds * 1e9 AS INTEGER))",
        """mission_events VALUES ('{"after": ["m-0"], "text": "not finished"}', CAST(:seconds * 1e9 AS INTEGER),"""
        " 'mission.' || :kind, 'info', :id)",
    ),
    # As an ORM would write it: keys of its own, an enum's name, and times with an offset.
    "mapped": (
        "missions (pk INTEGER PRIMARY KEY AUTOINCREMENT, public_id VARCHAR(16), created DATETIME, deadline DATETIME)",
        "mission_events (pk INTEGER PRIMARY KEY, mission_pk INTEGER, event_type VARCHAR(32), created DATETIME)",
        "missions VALUES (NULL, :id, datetime('now', '+2 hours') || '+02:00', datetime('now', '+1 day'))",
        "mission_events SELECT NULL, pk, 'EventType.' || upper(:kind), datetime('now', '+2 hours') || '+02:00'"
        " FROM missions WHERE public_id = :id",
    ),
    "renamed": (
        "tasks (id TEXT)",
        "task_events (task TEXT, kind TEXT)",
        "tasks VALUES (:id)",
        "task_events VALUES (:id, :kind)",
    ),
    # Events are codes, so nothing in it says "finished".
    "coded": (
        "missions (id TEXT)",
        "mission_events (mission TEXT, code INTEGER)",
        "missions VALUES (:id)",
        "mission_events VALUES (:id, length(:kind))",
    ),
}
READABLE_LAYOUTS = [name for name in LAYOUTS if name not in ("renamed", "coded")]


class Missions:
    """One mission at a time. A graceful stop halts it, and the next boot closes one that a kill left open."""

    def __init__(self, database):
        self._database = database
        self._lock = threading.RLock()
        self.current = None
        *tables, self._add_mission, self._add_event = LAYOUTS[os.environ.get("STANDIN_MISSION_LAYOUT", "plain")]
        for table in tables:
            database.execute(f"CREATE TABLE IF NOT EXISTS {table}")
        database.execute("CREATE TABLE IF NOT EXISTS under_way (id TEXT)")
        for (mission,) in list(database.execute("SELECT id FROM under_way")):
            self.current = mission
            self.finish("closed")

    def handle(self, seconds=None, planner=False, finish=False):
        """Start a mission, which lasts `seconds` or until told to finish. Without `planner` it logs nothing."""
        with self._lock:
            self.finish()
            if finish:
                return
            mission = self.current = f"m-{os.urandom(4).hex()}"
            self._write("under_way VALUES (:id)", "")
            self._write(self._add_mission, "")
            self._write(self._add_event, "started")
            self._write(self._add_event, "step")
            self._note("started")
            if planner:
                log(f"planner_call mission={mission} turn=1")
            if seconds == 0:
                self.finish()
            elif seconds:
                background(self._finish_after, mission, seconds)

    def finish(self, how="completed"):
        with self._lock:
            if self.current:
                self._write(self._add_event, "finished")
                self._database.execute("DELETE FROM under_way")
                self._note(how)
                self.current = None

    def halt(self):
        # The lock stays held, so that no mission starts between here and the exit.
        self._lock.acquire()
        self.finish("halted")

    def _finish_after(self, mission, seconds):
        time.sleep(seconds)
        with self._lock:
            if self.current == mission:
                self.finish()

    def _write(self, statement, kind):
        now = time.time()
        values = {
            "id": self.current,
            "kind": kind,
            "seconds": now,
            "iso": time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(now)) + f".{int(now % 1 * 1e6):06}+00:00",
            "mission_json": json.dumps({"id": self.current, "created": now}),
            "event_json": json.dumps({"mission": self.current, "type": kind, "time": now}),
        }
        self._database.execute(f"INSERT INTO {statement}", values)

    def _note(self, what):
        with open(LEDGER, "a") as ledger:  # noqa: PTH123
            ledger.write(f"{self.current} {what} {time.time()}\n")
