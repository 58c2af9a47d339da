"""Write to every database all the time, remember each row that was acknowledged, and look for them all afterwards."""

import collections
import contextlib
import http.client
import itertools
import shutil
import sqlite3
import threading
import time

from . import PORTS
from .audit import ask

_PAUSE = 0.25
_SET_ASIDE = ("failed", "before-restore")


class Ledger:
    def __init__(self, writers):
        self._writers, self._lock = writers, threading.Lock()
        # By data directory, each row and the containers that may have acknowledged it.
        self._rows = collections.defaultdict(list)
        self._backed_up, self._older, self._written = {}, set(), 0
        for name in PORTS:
            threading.Thread(target=self._keep_writing, args=(name,), daemon=True).start()

    def begin_run(self):
        self._older = set(self._writers.migrating)

    def mark_backup(self):
        """Call it before the backup. No restore may take these rows out of use."""
        with self._lock:
            self._backed_up = {directory: {row for row, _ in rows} for directory, rows in self._rows.items()}

    def settle(self, existing, restoring):
        """The losses and some counts. What was rightly set aside is then deleted, as its operator would."""
        with self._lock:
            taken, self._rows = self._rows, collections.defaultdict(list)
            counts, self._written = {"rows written": self._written, "rows set aside": 0}, 0
        undone, problems = self._writers.migrating - self._older - existing, []
        for directory, rows in taken.items():
            asides = [path for kind in _SET_ASIDE for path in directory.parent.glob(f"{directory.name}.{kind}-*")]
            live, aside = _read(directory, problems), set().union(*(_read(path, problems) for path in asides))
            missing = [(row, by) for row, by in rows if row not in live]
            # Only a restore, or the undoing of a container that migrated the database, may take its rows out of use.
            lost = [
                row
                for row, by in missing
                if row not in aside or row in self._backed_up.get(directory, ()) or not (restoring or by & undone)
            ]
            if lost:
                problems.append(f"{directory} lacks {len(lost)} rows; {len(aside.intersection(lost))} are set aside")
            counts["rows set aside"] += len(missing) - len(lost)
            with self._lock:
                self._rows[directory] += [(row, by) for row, by in rows if row in live]
            for path in asides:
                shutil.rmtree(path)
        return problems, counts

    def _serving(self, name):
        return [each for each in list(self._writers.running.values()) if each.name.split(".")[0] == f"brain-{name}"]

    def _keep_writing(self, name):
        for serial in itertools.count():
            time.sleep(_PAUSE)
            for writer in self._serving(name):
                with contextlib.suppress(OSError, http.client.HTTPException):
                    row = _write(name, writer.env, serial)
                    with self._lock:
                        self._rows[writer.directory].append((row, {each.id for each in (writer, *self._serving(name))}))
                        self._written += 1


def _write(name, env, serial):
    """A row is known by its number and its size."""
    size = serial % 251 + 1
    if name == "memory":
        time.sleep(2 * _PAUSE)  # Each reply lists every lesson.
        return len(ask(name, env, "/lessons", {"text": "x" * size})["lessons"]), size
    return ask(name, env, "/api/rows", {"size": size})["rows"], size


def _read(directory, problems):
    queries = {"brain.db": "SELECT id, length(body) FROM rows", "memory.db": "SELECT rowid, length(text) FROM lessons"}
    rows = set()
    for path in directory.glob("*.db"):
        try:
            with contextlib.closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True, timeout=60)) as database:
                if (verdict := database.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
                    problems.append(f"{path} is damaged: {verdict}")
                rows.update(database.execute(queries[path.name]))
        except sqlite3.Error as error:
            problems.append(f"{path} cannot be read: {error}")
    return rows
