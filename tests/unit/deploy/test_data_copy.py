"""The programs that helper containers run, called here on real files."""

import os
import random
import shutil
import sqlite3
import stat
import time
from contextlib import closing

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._deploy import data_copy, data_databases


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    """Files count as settled at once, small ones are shared among threads, and the whole disk is never synced."""
    monkeypatch.setattr(data_copy, "_TICK_NS", 0)
    monkeypatch.setattr(data_copy, "_BYTES_PER_THREAD", 2**18)
    monkeypatch.setattr(data_copy, "_sync_file_system", lambda path: None)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


def described(root):
    found, first_names = {}, {}
    for path in sorted(root.rglob("*")):
        status, name = path.lstat(), str(path.relative_to(root))
        content = path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes()
        linked_to = first_names.setdefault(status.st_ino, name)
        found[name] = (status.st_mode, status.st_uid, status.st_mtime_ns, content, linked_to)
    return found


def change_something(root, dice):
    paths = sorted(root.rglob("*"))
    folders = [root, *(path for path in paths if stat.S_ISDIR(path.lstat().st_mode))]
    files = [path for path in paths if stat.S_ISREG(path.lstat().st_mode)]
    path, kind = dice.choice(folders) / dice.choice(["a", "b", "c", "d \n", "\udcff"]), dice.randrange(9)
    if os.path.lexists(path):
        shutil.rmtree(path) if path in folders else path.unlink()
    elif kind < 2:
        path.mkdir()
    elif kind == 2:
        path.symlink_to("/no/such/place") if dice.random() < 0.7 else os.mkfifo(path)
    elif kind == 3 and files:
        path.hardlink_to(dice.choice(files))
    elif kind == 4 and paths and not path.is_relative_to(moved := dice.choice(paths)):
        moved.rename(path)
    elif kind < 7 and files:
        # A change that keeps the size and the modification time must be found too.
        before = (edited := dice.choice(files)).stat()
        with edited.open("r+b") as file:
            file.seek(dice.randrange(before.st_size + 1))
            file.write(dice.choice([b"x", bytes(2**18)])) if kind == 5 else file.truncate()
        os.utime(edited, ns=(before.st_atime_ns, before.st_mtime_ns))
    else:
        path.write_bytes(dice.randbytes(dice.choice([0, 10, 2**17, 600_001])))
        path.chmod(dice.choice([0o600, 0o755]))


@pytest.mark.parametrize("seed", range(20))
def test_a_copy_made_ahead_and_then_finished_equals_the_original(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(data_copy, "_TICK_NS", 20_000_000)
    dice, source, target = random.Random(seed), tmp_path / "data", tmp_path / "copy"
    source.mkdir()
    for _ in range(3):
        for _ in range(40):
            change_something(source, dice)
        time.sleep(0.021)
        verified = data_copy.copy_ahead(str(source), str(target))
        for _ in range(15):
            change_something(source, dice)
        data_copy.copy(str(source), str(target), verified)
        assert described(target) == described(source)


def test_the_last_pass_opens_only_what_changed_and_keeps_holes(tmp_path, monkeypatch):
    source, target = tmp_path / "data", tmp_path / "copy"
    source.mkdir()
    for number in range(200):
        (source / str(number)).write_text("old")
    with (source / "sparse").open("wb") as file:
        file.seek(2**36)
        file.write(b"end")
    time.sleep(0.02)
    verified = data_copy.copy_ahead(str(source), str(target))
    (source / "7").write_text("new")
    copied, copy_content = [], data_copy._copy_content
    monkeypatch.setattr(data_copy, "_copy_content", lambda *files: copied.append(files) or copy_content(*files))
    data_copy.copy(str(source), str(target), verified)
    assert len(copied) == 1 and (target / "7").read_text() == "new"
    assert (target / "sparse").stat().st_size == 2**36 + 3 and (target / "sparse").stat().st_blocks < 1000


def database(directory, script=""):
    directory.mkdir(exist_ok=True)
    connection = sqlite3.connect(directory / "brain.db", isolation_level=None)
    connection.executescript(f"PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL; {script}")
    return connection


HUNDRED_ROWS = """CREATE TABLE t (n);
WITH RECURSIVE c(n) AS (SELECT 1 UNION SELECT n + 1 FROM c WHERE n < 100) INSERT INTO t SELECT n FROM c;"""


@pytest.mark.parametrize(
    ("script", "damage", "migrated", "more_rows"),
    [
        ("INSERT INTO t VALUES (1), (2)", "", False, 2),
        ("DELETE FROM t WHERE n < 10; ANALYZE", "", False, 0),
        ("PRAGMA user_version = 3", "", True, 0),
        ("ALTER TABLE t ADD COLUMN m", "", True, 0),
        ("DROP TABLE t", "brain.db has lost its table t", True, 0),
        ("DELETE FROM t", "brain.db has lost most of its rows", False, 0),
    ],
)
def test_a_comparison_reads_rows_that_are_only_in_the_wal(tmp_path, script, damage, migrated, more_rows):
    snapshot, live, data = (tmp_path / name for name in ("snapshot", "live", "data ?#%"))
    database(snapshot, HUNDRED_ROWS).close()
    shutil.copytree(snapshot, live)
    assert not data_databases.compare(str(snapshot), str(live)).changed
    with closing(database(live, script)):
        shutil.copytree(live, data, ignore=shutil.ignore_patterns("*-shm"))
    before = described(snapshot), described(data)
    assert data_databases.compare(str(snapshot), str(data))[:4] == (True, damage, migrated, more_rows)
    assert (described(snapshot), described(data)) == before


def test_a_scratch_copy_has_the_committed_rows_and_no_large_file(tmp_path):
    data, scratch = tmp_path / "data", tmp_path / "scratch"
    with closing(database(data, f"{HUNDRED_ROWS} BEGIN; INSERT INTO t VALUES (0);")):
        (data / "frames").mkdir()
        (data / "notes.txt").write_text("kept")
        (data / "video").write_bytes(bytes(2**21))
        data_databases.scratch_copy(str(data), str(scratch))
    assert {path.name for path in scratch.iterdir()} == {"brain.db", "frames", "notes.txt"}
    with closing(database(scratch)) as copy:
        assert copy.execute("SELECT count(*) FROM t").fetchone() == (100,)
