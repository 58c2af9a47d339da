"""Read an archive without changing anything, and refuse one that is cut short, altered or not ours."""

from __future__ import annotations

import hashlib
import json
import os
import re
import tarfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO, NamedTuple, cast

from ..._base.errors import BrainError, Fault, Refused
from ..._base.redact import one_line
from ..._files.jsonfile import Damaged, load_stored, shaped
from ..._state.identities import CredentialRecord
from . import worker
from .worker import CHECKSUM, CHUNK, GAPS, METADATA, checksum_entry, extents_of, members, part_of

# Format 2 added hard links, sparse files, FIFOs and the list of gaps.
FORMAT = 2
SETTINGS = "settings"
MAX_ENTRIES = 2_000_000
MAX_SETTINGS_BYTES = 64 * 2**20
BLOCK = 4096
_PART = re.compile(
    r"brain/\w[\w-]*|customer-recoveries/\w[\w-]*(\.\w+)?|memory|pricing|recoveries|settings|vault|database", re.ASCII
)
# Room for a path and a link's target. An older tarfile takes quadratic time over more.
_LONGEST_DESCRIPTION = 9 * 2**10
_NOT_OURS = "it does not begin like a backup of a brain host; if it was compressed, expand it first"
_GAP_TEXTS = {
    worker.DAMAGED: "fails SQLite's check, and was copied as it is",
    worker.LOCKED: "stayed locked by a process in its container, so it was copied as it is, and may be inconsistent",
    worker.FOLLOWED: "is a link to {link}; the backup has its content, which a restore puts in the link's place",
    worker.LINK_ONLY: "is a link to {link}, and the backup has only the link",
    worker.SPECIAL: "is a socket or a device, and is not in the backup",
    worker.EXPANDED: "is a sparse file with over 8 GB of data, and its holes were filled with zeros",
}
_CHECKSUM_BYTES = len(checksum_entry(hashlib.sha256().hexdigest()))


@dataclass
class SavedInstance:
    """What another host needs in order to run a brain as before, even one that no inventory lists."""

    port: int | None
    settings: dict[str, Any]
    inventory: dict[str, Any] | None
    credentials: CredentialRecord | None


@dataclass
class Metadata:
    """The content of an archive's first entry."""

    host: str
    taken: str
    # The operator's user id and <root> on that host.
    uid: int
    root: str
    secrets: bool
    # The secrets that were left out: keys of brain.env, and paths from <root>.
    withheld: list[str] = field(default_factory=list)
    # By instance name.
    images: dict[str, str] = field(default_factory=dict)
    instances: dict[str, SavedInstance] = field(default_factory=dict)
    # Tells two hosts with one name apart. Empty in format 1.
    host_id: str = ""
    # By part: why it could not be backed up.
    missing: dict[str, str] = field(default_factory=dict)
    # By part: the customer that it belongs to. Empty in format 1, where only `instances` tell.
    customers: dict[str, str] = field(default_factory=dict)
    # The companion system that it holds, if any, and what that system recorded about its data.
    system: str = ""
    facts: dict[str, Any] = field(default_factory=dict)

    @property
    def description(self) -> str:
        return one_line(f"the backup of {self.host}, taken {self.taken}")

    def to_json(self) -> str:
        stored = asdict(self)
        return json.dumps({"format": FORMAT, **stored.pop("facts"), **stored}, indent=1)

    def damaged_fields(self) -> Iterator[str]:
        if not self.root.startswith("/") or one_line(self.root) != self.root:
            yield "root"


class Gap(NamedTuple):
    """One way in which an archive differs from what was backed up."""

    kind: str
    name: str
    link: str

    @property
    def loses_rows(self) -> bool:
        is_database = self.name.endswith((".db", ".sqlite", ".sqlite3"))
        return self.kind in (worker.DAMAGED, worker.LOCKED) or (self.kind == worker.LINK_ONLY and is_database)

    def __str__(self) -> str:
        return one_line(f"{self.name} {_GAP_TEXTS[self.kind].format(link=self.link)}")


@dataclass
class Archive:
    path: Path
    metadata: Metadata
    # The disk space that each part takes when unpacked.
    sizes: dict[str, int] = field(default_factory=dict)
    # The files of the part `settings`, by their path within it.
    settings: dict[str, bytes] = field(default_factory=dict, repr=False)

    gaps: list[Gap] = field(default_factory=list)
    # For the part of a brain that was renamed since: the name that it has in the file.
    stored_as: dict[str, str] = field(default_factory=dict)


class _BadArchive(BrainError):
    pass


def verify(path: Path) -> Archive:
    """Check every byte and every entry's path. Memory grows only with the number of entries."""
    try:
        with path.open("rb") as file:
            metadata = _read_metadata(file)
            _verify_checksum(file)
            return _read_entries(file, Archive(path, metadata))
    except OSError as error:
        raise Refused([Fault("", "", f"cannot read {path}: {error.strerror}")]) from error
    except (_BadArchive, tarfile.TarError) as error:
        raise Refused([Fault("", "", f"{path} cannot be restored: {error}")]) from error


def _entries(file: BinaryIO) -> Iterator[tarfile.TarInfo]:
    """Iterate with bounds. tarfile trusts sizes: a huge one takes all memory, and a negative one never ends."""

    def read(size: int) -> bytes:
        if not 0 <= size <= _LONGEST_DESCRIPTION:
            raise tarfile.ReadError("an entry's description is too long")
        return file.read(size)

    file.seek(0)
    guarded = cast(BinaryIO, SimpleNamespace(read=read, seek=file.seek, tell=file.tell))
    try:
        with tarfile.open(fileobj=guarded, mode="r:", encoding="utf-8") as archive:
            for entry in members(archive):
                stored = sum(length for _, length in extents_of(entry)) if entry.isreg() else 0
                if entry.size < 0 or archive.offset < entry.offset_data + stored or archive.pax_headers:
                    raise tarfile.ReadError("an entry's description is damaged")
                yield entry
    except (ValueError, IndexError, OverflowError, RecursionError):
        raise tarfile.ReadError("an entry's description is damaged") from None


def _content(file: BinaryIO, entry: tarfile.TarInfo) -> bytes:
    return os.pread(file.fileno(), entry.size, entry.offset_data)


def _read_metadata(file: BinaryIO) -> Metadata:
    """It is read before the checksum, since a later format may have another kind of checksum."""
    with suppress(tarfile.TarError):
        entry = next(_entries(file), None)
        if entry and entry.name == METADATA and entry.isreg() and entry.size <= MAX_SETTINGS_BYTES:
            return parse_metadata(_content(file, entry))
    raise _BadArchive(_NOT_OURS)


def parse_metadata(content: bytes) -> Metadata:
    try:
        written_as, stored = load_stored(content)
    except Damaged:
        raise _BadArchive(_NOT_OURS) from None
    if written_as > FORMAT:
        raise _BadArchive(f"it has format {written_as} and this release reads {FORMAT}; upgrade binabik.brain")
    known = {each.name: stored.pop(each.name) for each in fields(Metadata) if each.name in stored}
    try:
        metadata: Metadata = shaped({**known, "facts": stored}, Metadata)
    except Damaged as damage:
        raise _BadArchive(f"its {METADATA} is {damage}; copy it again, or use another") from None
    return metadata


def _verify_checksum(file: BinaryIO) -> None:
    left = file.seek(0, 2) - _CHECKSUM_BYTES
    file.seek(0)
    digest = hashlib.sha256()
    while left > 0 and (chunk := file.read(min(left, CHUNK))):
        digest.update(chunk)
        left -= len(chunk)
    end = file.read()
    if not end.startswith(CHECKSUM.encode()):
        raise _BadArchive("its checksum is not at its end, so it was cut short or added to; copy it again")
    if end != checksum_entry(digest.hexdigest()):
        raise _BadArchive("its checksum does not match, so it was damaged or altered; copy it again, or use another")


def _read_entries(file: BinaryIO, archive: Archive) -> Archive:
    # Each entry's type. An entry must lie in a directory that came before it, so never beyond a link.
    seen: dict[str, bytes] = {}
    last = ""
    for entry in _entries(file):
        last = entry.name
        if last == GAPS:
            archive.gaps = _read_gaps(file, entry)
        if last in (METADATA, GAPS, CHECKSUM):
            continue
        if not (_is_in_place(entry, seen) and _is_plain(entry)):
            raise _BadArchive(f"it holds {entry.name[:200]!r}, which no backup would")
        seen[entry.name] = entry.type
        part, inner = part_of(entry.name)
        archive.sizes[part] = archive.sizes.get(part, 0) + sum(length for _, length in extents_of(entry)) + BLOCK
        if len(seen) > MAX_ENTRIES:
            raise _BadArchive(f"it has more than the limit of {MAX_ENTRIES} entries")
        if entry.issym() and entry.linkname.startswith(("/", "../")) and not archive.metadata.host_id:
            # Format 1 has no list of gaps.
            archive.gaps.append(Gap(worker.LINK_ONLY, entry.name, entry.linkname))
        if part == SETTINGS and entry.isreg():
            if archive.sizes[part] > MAX_SETTINGS_BYTES or entry.issparse():
                raise _BadArchive(f"its settings are over the limit of {MAX_SETTINGS_BYTES // 2**20} MiB")
            archive.settings[inner] = _content(file, entry)
    # tarfile takes an entry that it cannot read for the end, and half the data would be restored.
    if last != CHECKSUM:
        raise _BadArchive("its entries end before its checksum; use another")
    return archive


def _read_gaps(file: BinaryIO, entry: tarfile.TarInfo) -> list[Gap]:
    with suppress(ValueError, TypeError, RecursionError, Damaged):
        if entry.size <= MAX_SETTINGS_BYTES:
            gaps = [Gap(*row) for row in shaped(json.loads(_content(file, entry)), list[list[str]])]
            if all(gap.kind in _GAP_TEXTS for gap in gaps):
                return gaps
    raise _BadArchive(f"its {GAPS} is damaged; copy it again, or use another")


def _is_in_place(entry: tarfile.TarInfo, seen: dict[str, bytes]) -> bool:
    """Whether the entry, and the file that a hard link shares, lie within one part."""
    part, inner = part_of(entry.name)
    parent, _, leaf = entry.name.rpartition("/")
    if entry.name in seen or not _PART.fullmatch(part):
        return False
    if entry.islnk() and (seen.get(entry.linkname) != tarfile.REGTYPE or part_of(entry.linkname)[0] != part):
        return False
    if inner:
        return seen.get(parent) == tarfile.DIRTYPE and leaf not in ("", ".", "..")
    return entry.isdir() and entry.name == part


def _is_plain(entry: tarfile.TarInfo) -> bool:
    """Whether the entry is of a kind, and has values, that a backup could have written."""
    return (
        entry.type in (tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE)
        and all(0 <= start <= start + length <= entry.size < 2**62 for start, length in extents_of(entry))
        and "\0" not in entry.name + entry.linkname
        and all(0 <= owner < 2**32 for owner in (entry.uid, entry.gid))
        and abs(entry.mtime) < 2**62
    )
