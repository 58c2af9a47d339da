"""List the rows in every database and vault under a directory, or in a backup. It answers one JSON request a line.

It runs as root in a container, since the brains' files belong to root. It reads copies, and so disturbs no writer.
"""

import contextlib
import json
import os
import shutil
import sqlite3
import sys
import tarfile
import tempfile
from pathlib import Path

# Each row that a client writes carries a number of its own: a brain's as its size, memory's as its text.
QUERIES = {"brain.db": "SELECT length(body) FROM rows", "memory.db": "SELECT CAST(text AS INTEGER) FROM lessons"}
_cache = {}


def read_database(path):
    files = [each for each in (path, Path(f"{path}-wal")) if each.exists()]
    version = [(status.st_ino, status.st_size, status.st_mtime_ns) for status in map(os.stat, files)]
    if path not in _cache or _cache[path][0] != version or len(files) > 1:
        with tempfile.TemporaryDirectory() as scratch:
            for each in files:
                shutil.copy(each, scratch)
            with contextlib.closing(sqlite3.connect(Path(scratch, path.name))) as database:
                (schema,) = database.execute("PRAGMA user_version").fetchone()
                rows = [row for (row,) in database.execute(QUERIES[path.name])]
        _cache[path] = version, {"rows": rows, "schema": schema}
    return _cache[path][1]


def read_directory(root):
    found = {}
    for directory, children, files in os.walk(root):
        children[:] = [name for name in children if name not in ("brainctl", "postgres")]
        # Something that is renamed or half copied just now shows no rows.
        with contextlib.suppress(OSError, sqlite3.Error, ValueError):
            for name in QUERIES.keys() & files:
                found[directory] = read_database(Path(directory, name))
            if ".brain-schema" in files:
                children.clear()
                markers = Path(directory).glob("raw/inbox/*.marker")
                found[directory] = {"rows": [int(path.read_text() or 0) for path in markers], "schema": 0}
    return found


def read_archive(path):
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(path) as archive:
        for entry in archive:
            if entry.isreg() and Path(entry.name).name.removesuffix("-wal") in QUERIES:
                (target := Path(scratch, entry.name)).parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(archive.extractfile(entry).read())
        return {os.path.relpath(place, scratch): found for place, found in read_directory(scratch).items()}


if __name__ == "__main__":
    for line in sys.stdin:
        wanted = Path(json.loads(line))
        print(json.dumps(read_archive(wanted) if wanted.is_file() else read_directory(wanted)), flush=True)
