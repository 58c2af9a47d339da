"""The program that packs and unpacks archives as root in a helper container, since brains write their data as root.

It is handed to the Python of the brain's own image, so it imports only the standard library. Its argument is a JSON
file that holds the job, and it prints its result as JSON.

An archive is a plain tar file: METADATA, then each part's tree, then GAPS if there are any, then CHECKSUM, the
SHA-256 of all before it.
"""

from __future__ import annotations

import contextlib
import errno
import hashlib
import json
import os
import shutil
import sqlite3
import stat
import sys
import tarfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

METADATA, GAPS, CHECKSUM = "backup.json", "backup.gaps.json", "backup.sha256"
CHUNK = 2**20
SQLITE_MAGIC = b"SQLite format 3\0"
# SQLite's files beside a database. A copy of the database takes in what they hold.
LOGS, SIDE_FILES = ("-wal", "-journal"), ("-wal", "-journal", "-shm")
# The ways in which an archive can differ from what was backed up.
DAMAGED, LOCKED, FOLLOWED, LINK_ONLY, SPECIAL, EXPANDED = "damaged", "locked", "followed", "link", "special", "expanded"
_ENTRY_TYPES = {
    stat.S_IFREG: tarfile.REGTYPE,
    stat.S_IFDIR: tarfile.DIRTYPE,
    stat.S_IFLNK: tarfile.SYMTYPE,
    stat.S_IFIFO: tarfile.FIFOTYPE,
}
_MAX_LINK_HOPS = 40
# tarfile misreads a sparse entry whose stored size does not fit the plain header.
_MAX_SPARSE_BYTES = 8**11 - 1


def checksum_entry(digest: str) -> bytes:
    """The last bytes of an archive whose earlier bytes have this digest."""
    entry = tarfile.TarInfo(CHECKSUM)
    entry.size = len(digest) + 1
    return entry.tobuf(tarfile.USTAR_FORMAT) + f"{digest}\n".encode().ljust(3 * tarfile.BLOCKSIZE, b"\0")


class Heartbeat:
    """Writes what is being worked on to a file, at most once a second, so that the caller can tell slow from stuck."""

    def __init__(self, path: str | None) -> None:
        self._descriptor = os.open(path or os.devnull, os.O_WRONLY)
        self._last = 0.0

    def working_on(self, name: str) -> None:
        os.pwrite(self._descriptor, os.fsencode(name) + b"\0", 0)

    def beat(self, *_: object) -> None:
        if time.monotonic() - self._last > 1:
            self._last = time.monotonic()
            os.pwrite(self._descriptor, b"\0", 2**13)

    def close(self) -> None:
        os.close(self._descriptor)


class Item(NamedTuple):
    name: str
    path: Path
    status: os.stat_result
    # FOLLOWED or LINK_ONLY, for a link that leads out of its part, and the link's target.
    gap: str = ""
    link: str = ""


class Tree:
    """One part's files, as its container sees them.

    A link that leads to another of the container's `mounts` is replaced by its target. Links are never resolved on the
    host, where a brain could aim one at files that are not its own.
    """

    def __init__(self, part: dict[str, Any]) -> None:
        self._name, self._root = part["name"], Path(part["path"])
        self._mounted_at = Path(part.get("mounted_at") or self._root)
        # By path in the container: the path on the host, or None for one that another part holds.
        self._mounts = {Path(target): source for target, source in part.get("mounts", {}).items()}
        self._mounts[self._mounted_at] = self._root

    def __iter__(self) -> Iterator[Item]:
        self._followed: set[Path] = set()
        return self._walk(Item(self._name, self._root, self._root.stat()), self._mounted_at)

    def _walk(self, item: Item, inside: Path) -> Iterator[Item]:
        if stat.S_ISLNK(item.status.st_mode):
            item, inside = self._follow(item, inside)
        children = sorted(item.path.iterdir()) if stat.S_ISDIR(item.status.st_mode) else []
        yield item
        for path in children:
            # A running brain may remove a file at any moment.
            with contextlib.suppress(FileNotFoundError):
                yield from self._walk(Item(f"{item.name}/{path.name}", path, path.lstat()), inside / path.name)

    def _follow(self, item: Item, inside: Path) -> tuple[Item, Path]:
        item = item._replace(link=_read_link(item.path))
        target = self._resolve(inside)
        mount, path = self._on_host(target)
        if mount == self._mounted_at or (mount and not path):
            return item, inside
        if not (path and path.exists()) or path in self._followed:
            return item._replace(gap=LINK_ONLY), inside
        if path.is_dir():
            self._followed.add(path)
        return Item(item.name, path, path.lstat(), FOLLOWED, item.link), target

    def _on_host(self, inside: Path) -> tuple[Path | None, Path | None]:
        """The mount that a path in the container lies in, and the same place on the host."""
        mount = next((each for each in (inside, *inside.parents) if each in self._mounts), None)
        if mount is None or self._mounts[mount] is None:
            return mount, None
        return mount, Path(self._mounts[mount], inside.relative_to(mount))

    def _resolve(self, inside: Path) -> Path:
        """Where a path in the container leads. A loop of links leads to the root, which is in no mount."""
        resolved, left, hops = Path("/"), list(inside.parts), 0
        while left:
            if hops > _MAX_LINK_HOPS:
                return Path("/")
            word = left.pop(0)
            resolved = resolved.parent if word == ".." else resolved / word
            path = self._on_host(resolved)[1]
            if path and path.is_symlink():
                left[:0], resolved, hops = Path(_read_link(path)).parts, resolved.parent, hops + 1
        return resolved


def _read_link(path: Path) -> str:
    return os.readlink(path)  # noqa: PTH115 (Path.readlink needs Python 3.9)


class Packer:
    def __init__(self, out: BinaryIO, scratch: Path, heartbeat: Heartbeat, lock_wait: float) -> None:
        self._out, self._copy, self._heartbeat, self._lock_wait = out, scratch / "copy", heartbeat, lock_wait
        self._digest = hashlib.sha256()
        # Each is a kind, an entry's name, and a link's target.
        self.gaps: list[tuple[str, str, str]] = []

    def write(self, data: bytes) -> None:
        self._digest.update(data)
        self._out.write(data)

    def finish(self) -> None:
        if self.gaps:
            self.write(small_entry(GAPS, json.dumps(self.gaps).encode()))
        self._out.write(checksum_entry(self._digest.hexdigest()))
        self._out.flush()
        os.fsync(self._out.fileno())

    def add_tree(self, items: Iterable[Item], live: bool) -> None:
        first_names: dict[tuple[int, int], str] = {}
        side_files: set[Path] = set()
        for item in items:
            if item.path in side_files:
                continue
            self._heartbeat.working_on(item.name)
            status, inode = item.status, (item.status.st_dev, item.status.st_ino)
            if item.gap:
                self.gaps.append((item.gap, item.name, item.link))
            if stat.S_IFMT(status.st_mode) not in _ENTRY_TYPES:
                self.gaps.append((SPECIAL, item.name, ""))
                continue
            entry = tarfile.TarInfo(item.name)
            entry.type, entry.mode = _ENTRY_TYPES[stat.S_IFMT(status.st_mode)], stat.S_IMODE(status.st_mode)
            entry.uid, entry.gid, entry.mtime = status.st_uid, status.st_gid, int(status.st_mtime)
            if entry.issym():
                entry.linkname = item.link
            elif entry.isreg() and inode in first_names:
                entry.type, entry.linkname = tarfile.LNKTYPE, first_names[inode]
            if not entry.isreg():
                self.write(entry.tobuf(tarfile.PAX_FORMAT, "utf-8"))
                continue
            with contextlib.suppress(FileNotFoundError):
                if self._stage(item, live):
                    side_files.update(_beside(item.path, SIDE_FILES))
                self._add_staged(entry)
                if status.st_nlink > 1:
                    first_names[inode] = item.name

    def _add_staged(self, entry: tarfile.TarInfo) -> None:
        with self._copy.open("rb") as file:
            size, extents = os.fstat(file.fileno()).st_size, _extents(file.fileno())
            entry.size, holes_map = sum(length for _, length in extents), b""
            if entry.size < size:
                numbers = (len(extents) + 1, *(number for extent in extents for number in extent), size, 0)
                holes_map = _padded("".join(f"{number}\n" for number in numbers).encode())
                entry.size += len(holes_map)
                entry.pax_headers = {"GNU.sparse.major": "1", "GNU.sparse.minor": "0", "GNU.sparse.realsize": str(size)}
                if entry.size > _MAX_SPARSE_BYTES:
                    entry.size, entry.pax_headers, holes_map, extents = size, {}, b"", [(0, size)]
                    self.gaps.append((EXPANDED, entry.name, ""))
            self.write(entry.tobuf(tarfile.PAX_FORMAT, "utf-8") + holes_map)
            for start, length in extents:
                for chunk in read_chunks(file.fileno(), start, length):
                    self.write(chunk)
                    self._heartbeat.beat()
        self.write(bytes(-entry.size % tarfile.BLOCKSIZE))

    def _stage(self, item: Item, live: bool) -> bool:
        """Copy a file to where it cannot change. True if it is a database, whose copy includes its side files."""
        self._clear_copy()
        with _open_to_read(item.path) as file:
            is_database = file.read(len(SQLITE_MAGIC)) == SQLITE_MAGIC
        if is_database:
            gap = DAMAGED
            try:
                if (self._copy_live if live else self._copy_at_rest)(item.path):
                    return True
            except sqlite3.OperationalError as error:
                # Before Python 3.11 the text is all that tells a lock from a full disk.
                if "lock" not in str(error):
                    raise OSError(f"{item.name}: {error}") from error
                # The wait is spent, so that many locked files cost little more than one.
                gap, self._lock_wait = LOCKED, min(self._lock_wait, 1)
            except sqlite3.DatabaseError:
                pass
            self.gaps.append((gap, item.name, ""))
            self._clear_copy()
        self._copy_file(item.path, self._copy)
        return False

    def _clear_copy(self) -> None:
        for leftover in (self._copy, *_beside(self._copy, SIDE_FILES)):
            leftover.unlink(missing_ok=True)

    def _copy_file(self, source: Path, destination: Path) -> None:
        """Holes stay holes, and a file that keeps growing is copied up to its present end."""
        with _open_to_read(source) as file, destination.open("wb") as copy:
            size = os.fstat(file.fileno()).st_size
            for start, length in _extents(file.fileno()):
                copy.seek(start)
                for chunk in read_chunks(file.fileno(), start, length):
                    copy.write(chunk)
                    self._heartbeat.beat()
            # It may have been cut short meanwhile.
            copy.truncate(max(copy.tell(), min(size, os.fstat(file.fileno()).st_size)))

    def _copy_live(self, path: Path) -> bool:
        with _connect(path, "ro", self._lock_wait) as source, _connect(self._copy, "rwc") as copy:
            copy.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
            # Within one read transaction the brain's writes cannot start the copy over. It is also the only place
            # where a lock can time out: `backup` would retry for ever.
            source.execute("BEGIN")
            source.execute("SELECT count(*) FROM sqlite_master").fetchall()
            source.backup(copy, pages=4096, progress=self._heartbeat.beat)
            source.rollback()
            return self._passes_check(copy)

    def _copy_at_rest(self, path: Path) -> bool:
        """Check a copy, since opening the database itself would leave files beside it."""
        self._copy_file(path, self._copy)
        for log, copy in zip(_beside(path, LOGS), _beside(self._copy, LOGS)):  # noqa: B905
            if log.is_file() and not log.is_symlink():
                self._copy_file(log, copy)
        with _connect(self._copy, "rw") as database:
            database.execute("PRAGMA synchronous = OFF")
            return self._passes_check(database)

    def _passes_check(self, database: sqlite3.Connection) -> bool:
        database.set_progress_handler(self._heartbeat.beat, 100_000)
        return passes_check(database)


def small_entry(name: str, content: bytes) -> bytes:
    entry = tarfile.TarInfo(name)
    entry.size, entry.mode, entry.mtime = len(content), 0o600, int(time.time())
    return entry.tobuf(tarfile.PAX_FORMAT) + _padded(content)


def _padded(content: bytes) -> bytes:
    return content + bytes(-len(content) % tarfile.BLOCKSIZE)


def _open_to_read(path: Path) -> BinaryIO:
    """A running brain may have put a link or a FIFO in the file's place."""
    return os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb")


def _extents(descriptor: int) -> list[tuple[int, int]]:
    """The start and length of each stretch of a file that is not a hole."""
    size, extents, end = os.fstat(descriptor).st_size, [], 0
    while end < size:
        try:
            start = os.lseek(descriptor, end, os.SEEK_DATA)
            end = min(os.lseek(descriptor, start, os.SEEK_HOLE), size)
        except OSError as error:
            if error.errno != errno.ENXIO:
                raise
            break
        if start < end:
            extents.append((start, end - start))
    return extents


def read_chunks(descriptor: int, start: int, length: int) -> Iterator[bytes]:
    for offset in range(start, start + length, CHUNK):
        yield os.pread(descriptor, min(CHUNK, start + length - offset), offset)


def _beside(path: Path, suffixes: tuple[str, ...]) -> list[Path]:
    return [path.with_name(path.name + suffix) for suffix in suffixes]


def _connect(path: Path, mode: str, lock_wait: float = 0) -> contextlib.closing[sqlite3.Connection]:
    return contextlib.closing(sqlite3.connect(f"{path.as_uri()}?mode={mode}", uri=True, timeout=lock_wait))


def passes_check(database: sqlite3.Connection) -> bool:
    try:
        return bool(database.execute("PRAGMA quick_check(1)").fetchall() == [("ok",)])
    except sqlite3.OperationalError as error:
        # The schema may use a collation, function or module that only the application has.
        if str(error).startswith(("no such", "unknown function")):
            return True
        raise


def pack(job: dict[str, Any]) -> dict[str, Any]:
    """Write `parts`, each {name, path, live} and perhaps {mounted_at, mounts}, into the empty file `archive`."""
    scratch = Path(job["scratch"])
    with contextlib.closing(Heartbeat(job.get("heartbeat"))) as heartbeat, Path(job["archive"]).open("r+b") as out:
        needed = _space_for(job["parts"], heartbeat) + job["reserve"]
        if needed > shutil.disk_usage(scratch).free:
            return {"needs_bytes": needed}
        packer = Packer(out, scratch, heartbeat, job["lock_wait"])
        packer.write(small_entry(METADATA, (scratch / METADATA).read_bytes()))
        for part in job["parts"]:
            packer.add_tree(Tree(part), part["live"])
        packer.finish()
    return {"gaps": packer.gaps}


def _space_for(parts: list[dict[str, Any]], heartbeat: Heartbeat) -> int:
    """The archive, and beside it the copy of one database with its log."""
    total, largest = 0, [0, 0]
    for part in parts:
        for item in Tree(part):
            heartbeat.working_on(item.name)
            size = item.status.st_size
            if size > CHUNK and stat.S_ISREG(item.status.st_mode):
                with contextlib.suppress(FileNotFoundError), _open_to_read(item.path) as file:
                    size = sum(length for _, length in _extents(file.fileno()))
            total, largest = total + size + 2 * tarfile.BLOCKSIZE, sorted([*largest, size])[1:]
    return total + sum(largest)


def members(archive: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
    """Each entry in turn, without tarfile's list of those already seen."""
    for entry in iter(archive.next, None):
        archive.members.clear()  # type: ignore[attr-defined]
        yield entry


def part_of(name: str) -> tuple[str, str]:
    """The part that an entry belongs to, and its path within that."""
    words = name.split("/")
    depth = 2 if words[0] in ("brain", "customer-recoveries") else 1
    return "/".join(words[:depth]), "/".join(words[depth:])


def unpack(job: dict[str, Any]) -> dict[str, Any]:
    """Fill each of `targets`, an empty directory by part. The archive has been verified, its entries' paths too."""
    directories = []
    heartbeat = Heartbeat(job.get("heartbeat"))
    with contextlib.closing(heartbeat), tarfile.open(job["archive"], "r:", encoding="utf-8") as archive:
        for entry in members(archive):
            part, inner = part_of(entry.name)
            if part not in job["targets"]:
                continue
            heartbeat.working_on(entry.name)
            path = Path(job["targets"][part], inner)
            if entry.isdir():
                path.mkdir(0o700, exist_ok=not inner)
                directories.append((path, entry))
            elif entry.issym():
                path.symlink_to(entry.linkname)
            elif entry.islnk():
                os.link(Path(job["targets"][part], part_of(entry.linkname)[1]), path)
            elif entry.isfifo():
                os.mkfifo(path)
                path.chmod(entry.mode & 0o777)
            else:
                _extract(archive.fileobj.fileno(), entry, path, heartbeat)  # type: ignore[attr-defined]
                _finish(path, entry)
            # The operator may have another user id on this host. Files that a container wrote keep their owner.
            is_operators = entry.uid == job["from"] and (not inner or part in job["common"])
            os.chown(path, *(job["to"] if is_operators else (entry.uid, entry.gid)), follow_symlinks=False)
        for path, entry in reversed(directories):
            heartbeat.beat()
            _finish(path, entry)
    return {}


def extents_of(entry: tarfile.TarInfo) -> list[tuple[int, int]]:
    """Where in the file each stored stretch of a regular entry belongs."""
    return entry.sparse or [(0, entry.size)]  # type: ignore[return-value]


def _extract(archive: int, entry: tarfile.TarInfo, path: Path, heartbeat: Heartbeat) -> None:
    """Write a regular entry of the archive with this descriptor to a new file."""
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        stored_at = entry.offset_data
        for start, length in extents_of(entry):
            file.seek(start)
            for chunk in read_chunks(archive, stored_at, length):
                file.write(chunk)
                heartbeat.beat()
            stored_at += length
        file.truncate(entry.size)


def _finish(path: Path, entry: tarfile.TarInfo) -> None:
    path.chmod(entry.mode & (0o3777 if entry.isdir() else 0o777))
    os.utime(path, (entry.mtime, entry.mtime))
    descriptor = os.open(path, os.O_RDONLY)
    os.fsync(descriptor)
    os.close(descriptor)


if __name__ == "__main__":
    os.umask(0o077)
    job = json.loads(Path(sys.argv[1]).read_bytes())
    try:
        sys.stdout.write(json.dumps({"pack": pack, "unpack": unpack}[job["action"]](job)))
    except (OSError, sqlite3.Error) as problem:
        sys.stdout.write(json.dumps({"error": str(problem)}))
