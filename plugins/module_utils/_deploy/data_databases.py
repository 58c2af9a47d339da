"""The program that reads SQLite databases as root in a helper container. It imports only the standard library.

It opens them read-only, so it neither changes a database nor keeps its writer waiting.
"""

from __future__ import annotations

import json
import os
import shutil
import sqlite3
import stat
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

_MAGIC = b"SQLite format 3\0"
_WAL_MODE = b"\2"
_SIDE_FILES = ("-wal", "-shm", "-journal")
_LOCK_WAIT = 5
_LARGEST_SMALL_FILE = 2**20


class Comparison(NamedTuple):
    """How a data directory differs from its snapshot."""

    changed: bool = False
    # Why no image could be trusted to run on the data, if there is such a reason.
    damage: str = ""
    # Whether a database has another schema than in the snapshot.
    migrated: bool = False
    # Over all tables: how many more rows each has than in the snapshot.
    more_rows: int = 0
    size: int = 0


class Contents(NamedTuple):
    schema: list[object]
    rows: dict[str, int]
    intact: bool


def _header(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(19)


@contextmanager
def _reading(path: Path) -> Iterator[sqlite3.Connection]:
    """Leaves no -wal or -shm file beside a database that had none."""
    index = Path(f"{path}-shm")
    had_index, at_rest = index.exists(), _header(path)[18:] == _WAL_MODE and not Path(f"{path}-wal").exists()
    address = f"{path.as_uri()}?{'immutable=1' if at_rest else 'mode=ro'}"
    try:
        with closing(sqlite3.connect(address, uri=True, timeout=_LOCK_WAIT)) as database:
            database.execute("PRAGMA trusted_schema = OFF")
            yield database
    finally:
        if not (had_index or at_rest):
            index.unlink(missing_ok=True)


def _contents(path: Path) -> Contents | None:
    """None where this SQLite cannot tell, as with a lock, or an extension that it lacks."""
    try:
        with _reading(path) as database:
            objects = database.execute("SELECT type, name, sql FROM sqlite_master ORDER BY name").fetchall()
            rows = {}
            for name in (name for kind, name, _ in objects if kind == "table" and not name.startswith("sqlite_")):
                with suppress(sqlite3.OperationalError):
                    quoted = name.replace('"', '""')
                    rows[name] = database.execute(f'SELECT count(*) FROM "{quoted}"').fetchone()[0]
            intact = True
            with suppress(sqlite3.OperationalError):
                intact = database.execute("PRAGMA quick_check(1)").fetchone() == ("ok",)
            schema = [each for each in objects if not each[1].startswith("sqlite_")]
            return Contents([database.execute("PRAGMA user_version").fetchone(), *schema], rows, intact)
    except sqlite3.OperationalError:
        return None
    except sqlite3.DatabaseError:
        return Contents([], {}, intact=False)


def _files(directory: Path) -> dict[str, tuple[int, int]]:
    """The size and time of each regular file, by its relative path."""
    found = {}
    for folder, _, names in os.walk(directory):
        for path in (Path(folder, name) for name in names if not name.endswith("-shm")):
            with suppress(FileNotFoundError):
                if stat.S_ISREG((status := path.lstat()).st_mode):
                    found[str(path.relative_to(directory))] = (status.st_size, status.st_mtime_ns)
    return found


def _damage(name: str, before: Contents, after: Contents) -> str:
    if not before.intact:
        return ""  # The snapshot is no better.
    if not after.intact:
        return f"{name} fails SQLite's integrity check"
    if missing := sorted(before.rows.keys() - after.rows.keys()):
        return f"{name} has lost its table {missing[0]}"
    # A brain may prune its own rows, but then most of them stay.
    if 2 * sum(after.rows.values()) < sum(before.rows.values()) - 1:
        return f"{name} has lost most of its rows"
    return ""


def compare(snapshot: str, data: str) -> Comparison:
    old_files, new_files = _files(Path(snapshot)), _files(Path(data))
    changed = {name for name in old_files.keys() | new_files.keys() if old_files.get(name) != new_files.get(name)}
    damage, migrated, more_rows = "", False, 0
    for name in sorted({name.removesuffix("-wal") for name in changed}):
        old, new = Path(snapshot, name), Path(data, name)
        was_database = name in old_files and _header(old).startswith(_MAGIC)
        if was_database and name not in new_files:
            damage = damage or f"{name} is gone"
        elif was_database or (name in new_files and _header(new).startswith(_MAGIC)):
            before, after = _contents(old) if was_database else Contents([], {}, intact=False), _contents(new)
            if before and after:
                damage = damage or _damage(name, before, after)
                migrated |= was_database and before.schema != after.schema
                more_rows += sum(max(count - before.rows.get(table, 0), 0) for table, count in after.rows.items())
    return Comparison(bool(changed), damage, migrated, more_rows, sum(size for size, _ in new_files.values()))


def scratch_files(directory: str) -> dict[str, int]:
    """The sizes of what a scratch copy takes: the databases and the small files at the top of the directory."""
    found = {}
    for path in Path(directory).iterdir():
        with suppress(FileNotFoundError):
            status = path.lstat()
            is_file = stat.S_ISREG(status.st_mode) and not path.name.endswith(_SIDE_FILES)
            if is_file and (status.st_size <= _LARGEST_SMALL_FILE or _header(path).startswith(_MAGIC)):
                found[path.name] = status.st_size
    return found


def scratch_copy(source: str, target: str) -> None:
    """Copy those files while their writer runs, each database as it was at one moment. Folders are left empty."""
    folders = [path.name for path in Path(source).iterdir() if path.is_dir() and not path.is_symlink()]
    for name in ("", *folders, *scratch_files(source)):
        original, copy = Path(source, name), Path(target, name)
        with suppress(FileNotFoundError):
            status = original.lstat()
            if stat.S_ISDIR(status.st_mode):
                copy.mkdir()
            elif _header(original).startswith(_MAGIC):
                _back_up(original, copy)
            else:
                shutil.copyfile(original, copy, follow_symlinks=False)
            os.lchown(copy, status.st_uid, status.st_gid)
            if not copy.is_symlink():
                copy.chmod(stat.S_IMODE(status.st_mode))


def _back_up(original: Path, copy: Path) -> None:
    try:
        with _reading(original) as database, closing(sqlite3.connect(copy)) as duplicate:
            # The backup would wait for a lock for ever. This read gives up, and otherwise keeps its view to the end.
            database.execute("BEGIN")
            database.execute("SELECT count(*) FROM sqlite_master").fetchone()
            duplicate.execute("PRAGMA synchronous = OFF")
            database.backup(duplicate)
    except sqlite3.Error as error:
        raise OSError(0, str(error), str(original)) from None


if __name__ == "__main__":
    try:
        print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
    except OSError as failure:
        sys.exit(f"{failure.filename}: {failure.strerror}")
