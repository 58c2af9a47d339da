"""Read an archive without changing anything, and refuse one that is cut short, altered or not ours."""

from __future__ import annotations

import hashlib
import json
import re
import tarfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from .._errors import BrainError
from .._redact import printable
from .worker import CHUNK, HEADER, SEAL, members, part_of, seal

FORMAT = 1
SETTINGS = "settings"
MAX_ENTRIES = 2_000_000
MAX_SETTINGS_BYTES = 64 * 2**20
BLOCK = 4096
_PART = re.compile(r"brain/\w[\w-]*|memory|pricing|recoveries|settings|vault|database", re.ASCII)
_HEADER_FIELDS = {
    "host": str,
    "taken": str,
    "uid": int,
    "root": str,
    "secrets": bool,
    "withheld": list,
    "images": dict,
    "instances": dict,
}
_SEAL_BYTES = len(seal(hashlib.sha256().hexdigest()))


@dataclass
class Archive:
    path: Path
    header: dict[str, Any]
    # The disk space that each part takes when unpacked.
    sizes: dict[str, int] = field(default_factory=dict)
    # The files of the part `settings`, by their path within it.
    settings: dict[str, bytes] = field(default_factory=dict, repr=False)


class _Unfit(Exception):
    pass


def verify(path: Path) -> Archive:
    """Check every byte and every entry's path. Memory grows only with the number of entries."""
    try:
        with path.open("rb") as file:
            header = _read_header(file)
            _check_seal(file)
            file.seek(0)
            return _read_entries(file, Archive(path, header))
    except OSError as error:
        raise BrainError(f"cannot read {path}: {error.strerror}. Nothing was changed.") from error
    except (_Unfit, tarfile.TarError) as error:
        raise BrainError(f"{path} cannot be restored: {printable(str(error))}. Nothing was changed.") from error


def _read_header(file: BinaryIO) -> dict[str, Any]:
    """The format comes first, since a later one may seal its archives in another way."""
    try:
        with tarfile.open(fileobj=file, mode="r:") as archive:
            entry = archive.next()
            ours = entry and entry.name == HEADER and entry.isreg() and entry.size <= MAX_SETTINGS_BYTES
            content = archive.extractfile(entry) if entry and ours else None
            header: dict[str, Any] = json.loads(content.read() if content else b"")
        written_as = int(header["format"])
    except (tarfile.TarError, ValueError, KeyError, TypeError, RecursionError):
        raise _Unfit("it does not begin like a backup of a brain host; if it was compressed, expand it first") from None
    if written_as > FORMAT:
        raise _Unfit(f"it has format {written_as} and this release reads {FORMAT}; upgrade binabik.brain")
    if lacking := [key for key, kind in _HEADER_FIELDS.items() if not isinstance(header.get(key), kind)]:
        raise _Unfit(f"its {HEADER} is damaged at {lacking[0]}; copy it again, or use another")
    return header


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
    with tarfile.open(fileobj=file, mode="r:", encoding="utf-8") as archive:
        for entry in members(archive):
            if entry.name in (HEADER, SEAL):
                continue
            part, inner = part_of(entry.name)
            parent, _, leaf = entry.name.rpartition("/")
            placed = seen.get(parent) and leaf not in ("", ".", "..") if inner else entry.isdir() and entry.name == part
            plain = entry.type in (tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE) and not entry.issparse()
            if not (_PART.fullmatch(part) and placed and plain) or entry.name in seen:
                raise _Unfit(f"it holds {entry.name[:200]!r}, which no backup would")
            seen[entry.name] = entry.isdir()
            found.sizes[part] = found.sizes.get(part, 0) + entry.size + BLOCK
            if len(seen) > MAX_ENTRIES:
                raise _Unfit(f"it has more than the limit of {MAX_ENTRIES} entries")
            if part == SETTINGS and entry.isreg() and (content := archive.extractfile(entry)):
                if found.sizes[part] > MAX_SETTINGS_BYTES:
                    raise _Unfit(f"its settings are over the limit of {MAX_SETTINGS_BYTES // 2**20} MiB")
                found.settings[inner] = content.read()
    return found
