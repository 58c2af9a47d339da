"""The archive's format, with the worker run in this process."""

import json
import os
import socket
import sqlite3
import stat
import subprocess
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import BrainError, Refused
from ansible_collections.binabik.brain.plugins.module_utils._operations.backup import worker
from ansible_collections.binabik.brain.plugins.module_utils._operations.backup.archive import (
    FORMAT,
    Metadata,
    SavedInstance,
    verify,
)
from ansible_collections.binabik.brain.plugins.module_utils._operations.backup.host_files import record_instances
from ansible_collections.binabik.brain.plugins.module_utils._state.identities import CredentialRecord
from ansible_collections.binabik.brain.plugins.module_utils._state.records import State
from tests.fuzz.oracles import empty_host
from tests.fuzz.targets.archives import entry_of, sealed

HEADER = {
    "format": FORMAT,
    "host": "lab1",
    "taken": "then",
    "uid": os.getuid(),
    "root": "/srv/host",
    "secrets": False,
    "withheld": [],
    "images": {},
    "host_id": "1234",
    "instances": {},
}


def pack(directory, store, live=False, reserve=0, mounts=None, **header):
    scratch, archive = Path(tempfile.mkdtemp(dir=directory)), directory / "backup.tar"
    (scratch / worker.METADATA).write_text(json.dumps({**HEADER, **header}))
    archive.write_bytes(b"")
    parts = [{"name": "brain/main", "path": store, "live": live, "mounted_at": "/app/data", "mounts": mounts or {}}]
    return archive, worker.pack(
        {"archive": archive, "scratch": scratch, "parts": parts, "reserve": reserve, "lock_wait": 0.2}
    )


def unpack(directory, archive):
    target = Path(tempfile.mkdtemp(dir=directory))
    owners = {"from": os.getuid(), "to": [os.getuid(), os.getgid()], "common": []}
    worker.unpack({"archive": verify(archive).path, "targets": {"brain/main": target}, **owners})
    return target


def tree(root):
    return {
        path.relative_to(root): path.readlink()
        if path.is_symlink()
        else (path.stat().st_mode, path.is_file() and path.read_bytes())
        for path in root.rglob("*")
    }


def open_store(store, rows, name="brain.db"):
    """A database whose rows are only in its log, for as long as the connection lasts."""
    store.mkdir(exist_ok=True)
    database = sqlite3.connect(store / name)
    database.executescript("PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 0; CREATE TABLE rows (body)")
    with database:
        database.executemany("INSERT INTO rows VALUES (randomblob(500))", [()] * rows)
    return closing(database)


def rows_in(path):
    with closing(sqlite3.connect(path)) as database:
        return database.execute("SELECT count(*) FROM rows").fetchone()[0]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    directory = tmp_path_factory.mktemp("whole")
    (directory / "store").mkdir()
    (directory / "store/notes").write_text("pick up the red one")
    return pack(directory, directory / "store")[0]


@pytest.mark.parametrize("live", [True, False])
def test_rows_that_are_only_in_the_log_arrive_in_one_file(tmp_path, live):
    name = "what? 100%#.db"
    with open_store(tmp_path / "store", 40, name):
        before = sorted(path.name for path in (tmp_path / "store").iterdir())
        archive, result = pack(tmp_path, tmp_path / "store", live)
        assert sorted(path.name for path in (tmp_path / "store").iterdir()) == before
    restored = unpack(tmp_path, archive)
    assert [path.name for path in restored.iterdir()] == [name]
    assert (rows_in(restored / name), result["gaps"]) == (40, [])


def test_a_store_at_rest_is_not_touched(tmp_path):
    with open_store(tmp_path / "store", 3):
        pass
    before = tree(tmp_path / "store")
    pack(tmp_path, tmp_path / "store")
    assert tree(tmp_path / "store") == before


@pytest.mark.parametrize("live", [True, False])
def test_a_damaged_database_is_named_and_kept_as_it_is(tmp_path, live):
    with open_store(tmp_path / "store", 100):
        pass
    with (tmp_path / "store/brain.db").open("r+b") as file:
        file.seek(3 * 4096)
        file.write(b"\xff" * 4096)
    archive, result = pack(tmp_path, tmp_path / "store", live)
    assert result["gaps"] == [("damaged", "brain/main/brain.db", "")]
    assert (unpack(tmp_path, archive) / "brain.db").read_bytes() == (tmp_path / "store/brain.db").read_bytes()


_names = st.binary(min_size=1, max_size=120).filter(lambda name: not {0, 47} & set(name) and name not in (b".", b".."))
_trees = st.recursive(
    st.binary(max_size=1100) | st.just("/nowhere"),
    lambda inner: st.dictionaries(_names, inner, max_size=3),
    max_leaves=6,
)


def plant(path, content):
    if isinstance(content, dict):
        path.mkdir()
        for name, inner in content.items():
            plant(path / os.fsdecode(name), inner)
    elif isinstance(content, str):
        path.symlink_to(content)
    else:
        path.write_bytes(content)
        path.chmod(0o600 | len(content) & 0o177)


@given(st.dictionaries(_names, _trees, max_size=3))
def test_any_tree_comes_back_the_same(content):
    with tempfile.TemporaryDirectory() as name:
        plant(store := Path(name, "store"), content)
        assert tree(unpack(Path(name), pack(Path(name), store)[0])) == tree(store)


@given(st.data())
def test_any_cut_or_changed_byte_is_refused(whole, data):
    content = bytearray(whole.read_bytes())
    place = data.draw(st.integers(0, len(content) - 1))
    flipped = content[:place] + bytes([content[place] ^ data.draw(st.integers(1, 255))]) + content[place + 1 :]
    for spoiled in (content[:place], flipped, content + b"\0"):
        whole.with_name("spoiled.tar").write_bytes(spoiled)
        with pytest.raises(Refused, match="cannot be restored"):
            verify(whole.with_name("spoiled.tar"))


def test_plain_tar_reads_it(whole):
    listing = subprocess.run(["tar", "-tf", whole], capture_output=True, text=True, check=True)
    assert listing.stdout.split() == ["backup.json", "brain/main/", "brain/main/notes", "backup.sha256"]
    assert listing.stderr == ""


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "store").mkdir()
    with pytest.raises(BrainError, match=r"has format 3 and this release reads 2; upgrade"):
        verify(pack(tmp_path, tmp_path / "store", format=FORMAT + 1)[0])


def test_too_little_room_is_found_before_writing(tmp_path):
    (tmp_path / "store").mkdir()
    archive, result = pack(tmp_path, tmp_path / "store", reserve=2**60)
    assert (result, archive.read_bytes()) == ({"needs_bytes": pytest.approx(2**60, abs=2**20)}, b"")


@pytest.mark.parametrize(
    "entries",
    [
        [("brain/..", tarfile.DIRTYPE)],
        [("/etc", tarfile.DIRTYPE)],
        [("memory", tarfile.SYMTYPE)],
        [("memory", tarfile.DIRTYPE), ("memory/..", tarfile.DIRTYPE)],
        [("memory", tarfile.DIRTYPE), ("memory/link", tarfile.SYMTYPE), ("memory/link/file", tarfile.REGTYPE)],
        [("memory", tarfile.DIRTYPE), ("memory/twice", tarfile.SYMTYPE), ("memory/twice", tarfile.REGTYPE)],
        [("memory", tarfile.DIRTYPE), ("memory/device", tarfile.CHRTYPE)],
        [("memory", tarfile.DIRTYPE), ("memory/hard", tarfile.LNKTYPE)],
        [("memory", tarfile.FIFOTYPE)],
    ],
)
def test_a_sealed_archive_still_cannot_write_outside_its_parts(tmp_path, entries):
    content = b"".join(entry_of(kind.decode(), name, b"") for name, kind in entries)
    (tmp_path / "made.tar").write_bytes(sealed(HEADER, content))
    with pytest.raises(BrainError, match="which no backup would"):
        verify(tmp_path / "made.tar")


@pytest.mark.parametrize(
    ("header", "entry", "cause"),
    [
        ({"instances": {"main": {"port": "1"}}}, b"", "backup.json is damaged at instances.main.credentials"),
        ({"withheld": [1]}, b"", "backup.json is damaged at withheld.1"),
        ({}, entry_of("0", "memory/a", b"", "size=-1536"), "description is damaged"),
        ({}, entry_of("0", "memory/" + "a" * 20_000, b""), "description is too long"),
        ({}, entry_of("0", "memory/a", b"", "mtime=nan"), "which no backup would"),
        ({}, b"?" * 512 + entry_of("0", "memory/a", b"rows"), "entries end before its checksum"),
    ],
    ids=["record", "withheld", "negative size", "long name", "time", "unreadable entry"],
)
def test_a_sealed_archive_that_could_not_be_restored_whole_is_refused_first(tmp_path, header, entry, cause):
    (tmp_path / "made.tar").write_bytes(sealed(HEADER | header, entry_of("5", "memory", b"") + entry))
    with pytest.raises(Refused, match=cause):
        verify(tmp_path / "made.tar")


def test_a_key_file_is_found_again_when_the_old_root_was_not_ascii():
    old = SavedInstance(None, {}, None, CredentialRecord(files={"1": "/home/josé/secrets/a.json"}))
    with empty_host() as layout:
        session = SimpleNamespace(layout=layout, host=layout.host, state=State(), save=lambda: None)
        record_instances(session, Metadata("lab1", "then", 0, "/home/josé", True, instances={"main": old}), ["main"])
    assert session.state.features.identities.records["main"].files == {"1": f"{layout.secrets}/a.json"}


def test_the_longest_path_and_link_are_within_the_limit(tmp_path):
    names = ["memory" + f"/{'a' * 254}" * depth for depth in range(17)]
    entries = [*(entry_of("5", name, b"") for name in names), entry_of("2", f"{names[-1]}/link", b"b" * 4095)]
    (tmp_path / "made.tar").write_bytes(sealed(HEADER, b"".join(entries)))
    assert verify(tmp_path / "made.tar").sizes == {"memory": 18 * 4096}


@pytest.mark.parametrize("target", ["memory/link", "pricing/file", "/etc/hostname", "memory"])
def test_a_hard_link_can_share_only_a_file_of_its_own_part(tmp_path, target):
    entries = [("5", "pricing", b""), ("0", "pricing/file", b""), ("5", "memory", b""), ("2", "memory/link", b"/etc")]
    entries.append(("1", "memory/hard", target.encode()))
    (tmp_path / "made.tar").write_bytes(sealed(HEADER, b"".join(entry_of(*each) for each in entries)))
    with pytest.raises(Refused, match="which no backup would"):
        verify(tmp_path / "made.tar")


def test_hard_links_holes_and_fifos_are_kept_and_a_socket_is_named(tmp_path, monkeypatch):
    (store := tmp_path / "store").mkdir()
    (store / "one").write_text("shared")
    (store / "two").hardlink_to(store / "one")
    os.mkfifo(store / "pipe")
    with (store / "sparse").open("wb") as file:
        for offset in (2**20, 2**26):
            os.pwrite(file.fileno(), b"island", offset)
        file.truncate(2**27)
    with (store / "void").open("wb") as file:
        file.truncate(2**40)
    monkeypatch.chdir(store)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket")
    archive, _ = pack(tmp_path, store)
    assert archive.stat().st_size < 2**20
    assert list(map(str, verify(archive).gaps)) == [
        "brain/main/socket is a socket or a device, and is not in the backup"
    ]
    subprocess.run(["tar", "-xf", archive, "-C", tmp_path], check=True)
    for restored in (unpack(tmp_path, archive), tmp_path / "brain/main"):
        assert (restored / "one").samefile(restored / "two")
        assert stat.S_ISFIFO((restored / "pipe").stat().st_mode)
        assert (restored / "sparse").read_bytes() == (store / "sparse").read_bytes()
        assert (restored / "sparse").stat().st_blocks < 2**11
        assert (restored / "void").stat().st_size == 2**40


def test_links_are_followed_only_as_far_as_the_container_could(tmp_path):
    store, disk, private = tmp_path / "store", tmp_path / "disk", tmp_path / "private"
    plant(disk, {b"maps": {b"hall": b"walls", b"again": "/mnt/maps"}, b"escape": str(private), b"loop": "/mnt/loop"})
    private.write_text("another customer's key")
    links = {"brain.db": "/mnt/brain.db", "maps": "../../mnt/maps", "own": "/app/data/maps.txt"}
    links.update(host=str(private), indirect="/mnt/escape", loop="/mnt/loop", price="/pricing/a")
    plant(store, links)
    with open_store(disk, 7):
        archive, result = pack(tmp_path, store, live=True, mounts={"/mnt": str(disk), "/pricing": None})
    restored = unpack(tmp_path, archive)
    assert (rows_in(restored / "brain.db"), (restored / "maps/hall").read_text()) == (7, "walls")
    assert not (restored / "brain.db").is_symlink()
    assert b"another customer" not in archive.read_bytes()
    kinds = {name.removeprefix("brain/main/"): kind for kind, name, _ in result["gaps"]}
    assert kinds == {
        "brain.db": "followed",
        "maps": "followed",
        "host": "link",
        "indirect": "link",
        "loop": "link",
        "maps/again": "link",
    }


def test_a_link_in_a_format_1_archive_is_named(tmp_path):
    entries = entry_of("5", "memory", b"") + entry_of("2", "memory/lessons.db", b"/mnt/lessons.db")
    old = {key: value for key, value in HEADER.items() if key != "host_id"} | {"format": 1}
    (tmp_path / "made.tar").write_bytes(sealed(old, entries))
    assert [(gap.name, gap.loses_rows) for gap in verify(tmp_path / "made.tar").gaps] == [("memory/lessons.db", True)]
