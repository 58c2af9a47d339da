"""Read an archive without changing anything, and refuse one that is cut short, altered or not ours."""

from __future__ import annotations

import hashlib
import os
import re
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO, cast

from ..._base.errors import Fault, Refused
from ..._base.redact import one_line
from ..._files.jsonfile import Damaged, load_stored, shaped
from .worker import CHUNK, HEADER, SEAL, members, part_of, seal

FORMAT = 1
SETTINGS = "settings"
MAX_ENTRIES = 2_000_000
MAX_SETTINGS_BYTES = 64 * 2**20
BLOCK = 4096
_PART = re.compile(r"brain/\w[\w-]*|memory|pricing|recoveries|settings|vault|database", re.ASCII)
# Room for a path and a link's target. An older tarfile takes quadratic time over more.
_LONGEST_DESCRIPTION = 9 * 2**10
_SEAL_BYTES = len(seal(hashlib.sha256().hexdigest()))


@dataclass
class Archive:
    path: Path
    header: dict[str, Any]
    # The disk space that each part takes when unpacked.
    sizes: dict[str, int] = field(default_factory=dict)
    # The files of the part `settings`, by their path within it.
    settings: dict[str, bytes] = field(default_factory=dict, repr=False)


@dataclass
class _Remembered:
    port: int | None
    settings: dict[str, Any]
    inventory: dict[str, Any] | None
    credentials: dict[str, Any] | None


@dataclass
class _Header:
    """The shape that a header must have."""

    host: str
    taken: str
    uid: int
    root: str
    secrets: bool
    withheld: list[str]
    images: dict[str, str]
    instances: dict[str, _Remembered]


class _Unfit(Exception):
    pass


def verify(path: Path) -> Archive:
    """Check every byte and every entry's path. Memory grows only with the number of entries."""
    try:
        with path.open("rb") as file:
            header = _read_header(file)
            _check_seal(file)
            return _read_entries(file, Archive(path, header))
    except OSError as error:
        raise Refused([Fault("", "", f"cannot read {path}: {error.strerror}")]) from error
    except (_Unfit, tarfile.TarError) as error:
        raise Refused([Fault("", "", f"{path} cannot be restored: {error}")]) from error


def _entries(file: BinaryIO) -> Iterator[tarfile.TarInfo]:
    """tarfile trusts an entry's sizes: a huge one takes all memory, and a negative one goes round for ever."""

    def read(size: int) -> bytes:
        if not 0 <= size <= _LONGEST_DESCRIPTION:
            raise tarfile.ReadError("an entry's description is too long")
        return file.read(size)

    file.seek(0)
    guarded = cast(BinaryIO, SimpleNamespace(read=read, seek=file.seek, tell=file.tell))
    try:
        with tarfile.open(fileobj=guarded, mode="r:", encoding="utf-8") as archive:
            for entry in members(archive):
                if entry.size < 0 or archive.offset < entry.offset_data or archive.pax_headers:
                    raise tarfile.ReadError("an entry's description is damaged")
                yield entry
    except (ValueError, IndexError, OverflowError, RecursionError):
        raise tarfile.ReadError("an entry's description is damaged") from None


def _content(file: BinaryIO, entry: tarfile.TarInfo) -> bytes:
    return os.pread(file.fileno(), entry.size, entry.offset_data)


def _read_header(file: BinaryIO) -> dict[str, Any]:
    """The format comes first, since a later one may seal its archives in another way."""
    try:
        entry = next(_entries(file), None)
        ours = entry and entry.name == HEADER and entry.isreg() and entry.size <= MAX_SETTINGS_BYTES
        written_as, header = load_stored(_content(file, entry) if entry and ours else b"")
    except (tarfile.TarError, Damaged):
        raise _Unfit("it does not begin like a backup of a brain host; if it was compressed, expand it first") from None
    if written_as > FORMAT:
        raise _Unfit(f"it has format {written_as} and this release reads {FORMAT}; upgrade binabik.brain")
    try:
        # A companion adds facts of its own.
        root = shaped({each.name: header.get(each.name) for each in fields(_Header)}, _Header).root
        if not root.startswith("/") or one_line(root) != root:
            raise Damaged("root")
    except Damaged as damage:
        raise _Unfit(f"its {HEADER} is {damage}; copy it again, or use another") from None
    return {"format": written_as, **header}


def _check_seal(file: BinaryIO) -> None:
    left = file.seek(0, 2) - _SEAL_BYTES
    file.seek(0)
    digest = hashlib.sha256()
    while left > 0 and (chunk := file.read(min(left, CHUNK))):
        digest.update(chunk)
        left -= len(chunk)
    end = file.read()
    if not end.startswith(SEAL.encode()):
        raise _Unfit("its checksum is not at its end, so it was cut short or added to; copy it again")
    if end != seal(digest.hexdigest()):
        raise _Unfit("its checksum does not match, so it was damaged or altered; copy it again, or use another")


def _read_entries(file: BinaryIO, found: Archive) -> Archive:
    # Whether each entry is a directory. An entry must lie in one that came before it, so never beyond a link.
    seen: dict[str, bool] = {}
    last = ""
    for entry in _entries(file):
        if (last := entry.name) in (HEADER, SEAL):
            continue
        part, inner = part_of(entry.name)
        parent, _, leaf = entry.name.rpartition("/")
        placed = seen.get(parent) and leaf not in ("", ".", "..") if inner else entry.isdir() and entry.name == part
        if not (_PART.fullmatch(part) and placed and _is_plain(entry)) or entry.name in seen:
            raise _Unfit(f"it holds {entry.name[:200]!r}, which no backup would")
        seen[entry.name] = entry.isdir()
        found.sizes[part] = found.sizes.get(part, 0) + entry.size + BLOCK
        if len(seen) > MAX_ENTRIES:
            raise _Unfit(f"it has more than the limit of {MAX_ENTRIES} entries")
        if part == SETTINGS and entry.isreg():
            if found.sizes[part] > MAX_SETTINGS_BYTES:
                raise _Unfit(f"its settings are over the limit of {MAX_SETTINGS_BYTES // 2**20} MiB")
            found.settings[inner] = _content(file, entry)
    # tarfile takes an entry that it cannot read for the end, and half a store would be restored.
    if last != SEAL:
        raise _Unfit("its entries end before its checksum; use another")
    return found


def _is_plain(entry: tarfile.TarInfo) -> bool:
    """Whether a file system could have held it."""
    return (
        entry.type in (tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE)
        and not entry.issparse()
        and "\0" not in entry.name + entry.linkname
        and all(0 <= owner < 2**32 for owner in (entry.uid, entry.gid))
        and abs(entry.mtime) < 2**62
    )
