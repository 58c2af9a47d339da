"""The stand-in brain's database: SQLite in WAL mode, with a queue of writes that only a graceful stop flushes."""

import json
import os
import sqlite3
import threading

from .wire import die, log

PATH = "/app/data/brain.db"


class Database:
    def __init__(self, schema):
        self.schema = schema
        self._lock = threading.RLock()
        self._queue = []
        wal_bytes = os.stat(f"{PATH}-wal").st_size if os.access(f"{PATH}-wal", os.F_OK) else 0  # noqa: PTH116
        os.close(os.open(PATH, os.O_CREAT | os.O_RDWR, 0o600))
        self._db = sqlite3.connect(PATH, check_same_thread=False)
        (found,) = self._db.execute("PRAGMA user_version").fetchone()
        if found > schema:
            die(f"brain.db was written by a newer build (schema {found}; this build knows {schema})")
        self._db.executescript(f"""
            PRAGMA synchronous = OFF;
            PRAGMA journal_mode = WAL;
            PRAGMA user_version = {schema};
            CREATE TABLE IF NOT EXISTS rows (id INTEGER PRIMARY KEY, body BLOB);
            CREATE TABLE IF NOT EXISTS open_missions (id INTEGER PRIMARY KEY);
        """)
        with self._db:
            self.interrupted = self._db.execute("DELETE FROM open_missions").rowcount
            self._db.execute("INSERT INTO open_missions DEFAULT VALUES")
        log(
            f"brain_store_ready path={PATH} schema={found or schema}->{schema} "
            f"loaded={json.dumps({'rows': self.counts()['rows']})} invalidated=0 "
            f"interrupted={self.interrupted} wal_bytes={wal_bytes}"
        )

    def write(self, count=1, size=16, queued=False):
        with self._lock, self._db:
            if queued:
                self._queue += [(size,)] * count
            else:
                self._insert([(size,)] * count)

    def execute(self, statement, values=()):
        with self._lock, self._db:
            return self._db.execute(statement, values).fetchall()

    def counts(self):
        with self._lock:
            return {"rows": self._db.execute("SELECT count(*) FROM rows").fetchone()[0], "queued": len(self._queue)}

    def close(self):
        # The lock stays held, so that nothing writes between here and the exit.
        self._lock.acquire()
        with self._db:
            self._insert(self._queue)
            self._db.execute("DELETE FROM open_missions")
        self._db.close()
        log(f"brain_store_closed flushed={len(self._queue)}")

    def _insert(self, sizes):
        self._db.executemany("INSERT INTO rows (body) VALUES (randomblob(?))", sizes)
