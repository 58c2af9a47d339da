"""Backups. Each is sealed after it is changed, since anyone can compute a checksum."""

from __future__ import annotations

import hashlib
import json
import os
import tarfile
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

from ansible_collections.binabik.brain.plugins.module_utils._files.envfile import EnvFile
from ansible_collections.binabik.brain.plugins.module_utils._files.layout import Layout
from ansible_collections.binabik.brain.plugins.module_utils._operations.backup import archive, host_files, worker
from ansible_collections.binabik.brain.plugins.module_utils._state.documents import dump
from ansible_collections.binabik.brain.plugins.module_utils._state.identities import CredentialRecord
from ansible_collections.binabik.brain.plugins.module_utils._state.records import State, load_state

from ..mutation import as_json_file
from ..oracles import REFUSED, SECRET, attempt, empty_host, encoded
from ..target import target

_MAIN = {
    "port": 8001,
    "settings": {"name": "main"},
    "inventory": None,
    "credentials": json.loads(json.dumps(CredentialRecord(files={"1": "/srv/secrets/a.json"}), default=vars)),
}
HEADER = {
    "format": 1,
    "host": "lab1",
    "taken": "2027-01-01T00:00:00Z",
    "uid": 1000,
    "root": "/srv",
    "secrets": False,
    "withheld": ["OPERATOR_KEY"],
    "images": {"main": "binabik-brain:latest"},
    "instances": {"main": _MAIN},
}
_STORE = [
    ["5", "brain/main", "", ""],
    ["2", "brain/main/link", "../outside", "uid=0"],
    ["5", "brain/main/maps", "", "mtime=1.5"],
    ["0", "brain/main/maps/hall", "rows", "size=4"],
]
_SETTINGS = [
    ["5", "settings", "", ""],
    ["0", "settings/brain.env", "ROBOT_CUSTOMER=acme\n", ""],
    ["5", "settings/root", "", ""],
    ["0", "settings/root/a.env", f"KEY={SECRET}", "gid=1"],
]
_WORDS = (*"01256xgLKS", "/..", "/link", "/maps", "brain/", "path=", "linkpath=", "size=", "uid=", "mtime=", "-512")
_WORDS += ("/../..", "brain/main/link/a", "backup.json", "backup.sha256", "GNU.sparse.map=", "hdrcharset=BINARY")


def entry_of(kind: str, name: str, content: bytes, extended: str = "") -> bytes:
    """`content` is a link's target too. `extended` is a pax record, which overrides a field of the entry."""
    entry = tarfile.TarInfo(name)
    entry.type, entry.mode = encoded(kind)[:1] or tarfile.REGTYPE, 0o700
    entry.pax_headers = dict([extended.split("=", 1)]) if "=" in extended else {}
    if entry.issym() or entry.islnk():
        entry.linkname, content = os.fsdecode(content), b""
    entry.size = len(content)
    return entry.tobuf() + content + bytes(-len(content) % tarfile.BLOCKSIZE)


def sealed(header: Any, entries: bytes) -> bytes:
    content = entry_of("0", worker.METADATA, as_json_file(header)) + entries
    return content + worker.checksum_entry(hashlib.sha256(content).hexdigest())


def _entries(rows: list[list[str]]) -> bytes:
    return b"".join(entry_of(kind, name, encoded(content), extended) for kind, name, content, extended in rows)


def _session(layout: Layout) -> Any:
    return SimpleNamespace(layout=layout, host=layout.host, state=State(), save=lambda: None)


def _restore(content: bytes) -> None:
    with empty_host() as layout:
        (path := layout.state / "backup.tar").write_bytes(content)
        if (found := attempt(archive.verify, path)) is REFUSED:
            return
        assert all(size > 0 for size in found.sizes.values())
        _unpack(found, layout)
        layout.root.mkdir()
        layout.env_file.write_text(f"OPERATOR_KEY={SECRET}\n")
        if (files := attempt(host_files.plan_files, session := _session(layout), found)) is not REFUSED:
            assert all(Path(os.path.normpath(file)).is_relative_to(layout.root) for file in files)
        with mock.patch.object(host_files, "listeners", list):
            attempt(host_files.record_instances, session, found.metadata, found.metadata.instances)
        (saved := layout.state / "state.json").write_text(dump(session.state))
        load_state(saved)
        assert all(isinstance(name, str) for name in found.metadata.withheld)


def _unpack(found: archive.Archive, layout: Layout) -> None:
    """Each write is checked before it happens, so that a finding harms nothing."""
    targets = {part: layout.state / f"part-{number}" for number, part in enumerate(found.sizes)}
    for directory in targets.values():
        directory.mkdir()

    def confined(first: Path, *more: str) -> Path:
        path = Path(first, *more)
        assert Path(os.path.realpath(path)).is_relative_to(os.path.realpath(first)), "a write would leave its part"
        return path

    def chown(path: Path, *owner: int, follow_symlinks: bool) -> None:
        assert not follow_symlinks and all(0 <= number < 2**32 for number in owner)

    job = {"archive": found.path, "targets": targets, "from": found.metadata.uid, "to": [1, 1], "common": []}
    # The worker reports an OSError, such as a name that is too long, and the present data stays.
    with (
        mock.patch.object(worker, "Path", confined),
        mock.patch.multiple(os, chown=chown, fsync=lambda _: None),
        suppress(OSError),
    ):
        worker.unpack(job)


@target(_STORE, _SETTINGS, words=_WORDS)
def archive_entries(rows: list[list[str]]) -> None:
    try:
        entries = _entries(rows)
    except ValueError:
        return  # tarfile cannot write it.
    _restore(sealed(HEADER, entries))


@target(HEADER, words=("system", "port", "settings"), reshape=True)
def archive_header(header: dict[str, Any]) -> None:
    _restore(sealed(header, _entries(_SETTINGS)))


@target(
    [["0", "100", "0000755"], ["3", "157", "../"]],
    [["9", "124", "00000000004"], ["2", "0", "8 uid=1\n"]],
    [["6", "156", "5"], ["11", "0", "settings"]],
    words=("\xff" * 10 + "\xfe\0", "\x80", "77777777777", "-1000", "124", "108", "136", "156", "345", *"xgLKS"),
)
def archive_blocks(patches: list[list[str]]) -> None:
    """Each patch is a block's number, a place in it and what to write there. Header checksums are made to match."""
    content = bytearray(_entries([*_STORE, *_SETTINGS]))
    for block, place, text in patches:
        start = _number(block) * 512 % len(content)
        at, patch = start + _number(place) % 512, text.encode("latin-1", "replace")[:512]
        content[at : at + len(patch)] = patch
        if content[start + 257 : start + 262] == b"ustar":
            content[start + 148 : start + 156] = b" " * 8
            content[start + 148 : start + 155] = b"%06o\0" % sum(content[start : start + 512])
    _restore(sealed(HEADER, bytes(content)))


def _number(text: str) -> int:
    return int("".join(filter("0123456789".__contains__, text[:4])) or 0)


@target(
    [f'ROBOT_CUSTOMER="a b" # was {SECRET}\nGROQ_API_KEY={SECRET}\n', "url: http://a/sse\nheader: 'X: ${A}'"],
    words=("header:", "event_secret: ", "?a=", "\\n", "\\r"),
)
def backup_settings(given: list[str]) -> None:
    """A backup without secrets has the public values, and nothing of the rest."""
    env, manifest = given
    with empty_host() as layout:
        layout.robots.mkdir(parents=True)
        layout.env_file.write_bytes(encoded(env))
        (layout.robots / "r1.yaml").write_bytes(encoded(manifest))
        (layout.robots / "r2.yaml").write_bytes(encoded(f"{manifest}\nheader: {SECRET}\n"))
        if (collected := attempt(host_files.collect, _session(layout), secrets=False)) is REFUSED:
            return
    assert "robots/r2.yaml" in collected.withheld
    values = EnvFile.parse(encoded(env).decode("utf-8-sig")).values
    kept = EnvFile.parse(collected.files[host_files.ENV_FILE].decode()).values
    assert kept == {key: value for key, value in values.items() if key not in collected.withheld}
    assert "GROQ_API_KEY" not in kept
