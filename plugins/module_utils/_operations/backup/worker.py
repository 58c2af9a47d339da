"""The program that packs and unpacks archives as root in a helper container, since brains write their data as root.

It is handed to the Python of the brain's own image, so it imports only the standard library. Its argument is a JSON
file that holds the job, and it prints its result as JSON.

An archive is a plain tar file: METADATA, then each part's tree, then CHECKSUM, the SHA-256 of all before it.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import shutil
import sqlite3
import stat
import sys
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

METADATA, CHECKSUM = "backup.json", "backup.sha256"
CHUNK = 2**20
SQLITE_MAGIC = b"SQLite format 3\0"
# SQLite's files beside a database. A copy of the database takes in what they hold.
LOGS, SIDE_FILES = ("-wal", "-journal"), ("-wal", "-journal", "-shm")


def checksum_entry(digest: str) -> bytes:
    """The last bytes of an archive whose earlier bytes have this digest."""
    entry = tarfile.TarInfo(CHECKSUM)
    entry.size = len(digest) + 1
    return entry.tobuf(tarfile.USTAR_FORMAT) + f"{digest}\n".encode().ljust(3 * tarfile.BLOCKSIZE, b"\0")


class Packer:
    def __init__(self, out: BinaryIO, scratch: Path) -> None:
        self.out, self.copy = out, scratch / "copy"
        self.digest = hashlib.sha256()
        self.damaged: list[str] = []

    def write(self, data: bytes) -> None:
        self.digest.update(data)
        self.out.write(data)

    def add(self, name: str, status: os.stat_result, content: Path | None = None, link: str = "") -> None:
        entry = tarfile.TarInfo(name)
        entry.type = tarfile.REGTYPE if content else tarfile.SYMTYPE if link else tarfile.DIRTYPE
        entry.mode, entry.uid, entry.gid = stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid
        entry.mtime, entry.linkname = int(status.st_mtime), link
        entry.size = content.stat().st_size if content else 0
        self.write(entry.tobuf(tarfile.PAX_FORMAT, "utf-8"))
        if content:
            with content.open("rb") as file:
                for chunk in iter(lambda: file.read(CHUNK), b""):
                    self.write(chunk)
            self.write(bytes(-entry.size % tarfile.BLOCKSIZE))

    def add_tree(self, name: str, directory: Path, live: bool) -> None:
        children = sorted(directory.iterdir())
        self.add(name, directory.stat())
        taken: set[Path] = set()
        for path in children:
            # A running brain may remove a file at any moment.
            with contextlib.suppress(FileNotFoundError):
                status, inner = path.lstat(), f"{name}/{path.name}"
                if stat.S_ISDIR(status.st_mode):
                    self.add_tree(inner, path, live)
                elif stat.S_ISLNK(status.st_mode):
                    self.add(inner, status, link=os.readlink(path))  # noqa: PTH115 (Path.readlink needs Python 3.9)
                elif stat.S_ISREG(status.st_mode) and path not in taken:
                    if self.stage(inner, path, live):
                        taken.update(_beside(path, SIDE_FILES))
                    self.add(inner, status, self.copy)

    def stage(self, name: str, path: Path, live: bool) -> bool:
        """Copy a file to where it cannot change. True if it is a database, whose copy includes its side files."""
        for leftover in (self.copy, *_beside(self.copy, SIDE_FILES)):
            leftover.unlink(missing_ok=True)
        with path.open("rb") as file:
            is_database = file.read(len(SQLITE_MAGIC)) == SQLITE_MAGIC
        if is_database:
            try:
                if (self._copy_live if live else self._copy_at_rest)(path):
                    return True
            except sqlite3.OperationalError:
                raise  # A full disk or a lock says nothing about the database.
            except sqlite3.DatabaseError:
                pass
            self.damaged.append(name)
        shutil.copyfile(path, self.copy)
        return False

    def _copy_live(self, path: Path) -> bool:
        with _connect(path, "ro") as source, _connect(self.copy, "rwc") as copy:
            copy.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
            # One step is one read transaction. In several, every write by the brain would start the copy over.
            source.backup(copy)
            return _passes_check(copy)

    def _copy_at_rest(self, path: Path) -> bool:
        """Check a copy, since opening the database itself would leave files beside it."""
        for source, copy in zip((path, *_beside(path, LOGS)), (self.copy, *_beside(self.copy, LOGS))):  # noqa: B905
            if source.exists():
                shutil.copyfile(source, copy)
        with _connect(self.copy, "rw") as database:
            database.execute("PRAGMA synchronous = OFF")
            return _passes_check(database)


def _beside(path: Path, suffixes: tuple[str, ...]) -> list[Path]:
    return [path.with_name(path.name + suffix) for suffix in suffixes]


def _connect(path: Path, mode: str) -> contextlib.closing[sqlite3.Connection]:
    return contextlib.closing(sqlite3.connect(f"{path.as_uri()}?mode={mode}", uri=True, timeout=60))


def _passes_check(database: sqlite3.Connection) -> bool:
    try:
        return bool(database.execute("PRAGMA quick_check(1)").fetchall() == [("ok",)])
    except sqlite3.OperationalError as error:
        # The schema may use a collation, function or module that only the application has.
        if str(error).startswith(("no such", "unknown function")):
            return True
        raise


def pack(job: dict[str, Any]) -> dict[str, Any]:
    """Write `parts`, each {name, path, live}, into the empty file `archive`."""
    scratch = Path(job["scratch"])
    needed = _space_for([Path(part["path"]) for part in job["parts"]]) + job["reserve"]
    if needed > shutil.disk_usage(scratch).free:
        return {"needs_bytes": needed}
    with Path(job["archive"]).open("r+b") as out:
        packer = Packer(out, scratch)
        packer.add(METADATA, (scratch / METADATA).stat(), scratch / METADATA)
        for part in job["parts"]:
            packer.add_tree(part["name"], Path(part["path"]), part["live"])
        packer.write(checksum_entry(packer.digest.hexdigest()))
        out.flush()
        os.fsync(out.fileno())
    return {"damaged": packer.damaged}


def _space_for(trees: list[Path]) -> int:
    """The archive, and beside it the copy of one database with its log."""
    sizes = sorted(size for tree in trees for size in _sizes(tree))
    return sum(sizes) + sum(sizes[-2:]) + 2 * tarfile.BLOCKSIZE * len(sizes)


def _sizes(tree: Path) -> Iterator[int]:
    for directory, _, names in os.walk(tree):
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                yield Path(directory, name).lstat().st_size


def members(archive: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
    """Each entry in turn, without tarfile's list of those already seen."""
    for entry in iter(archive.next, None):
        archive.members.clear()  # type: ignore[attr-defined]
        yield entry


def part_of(name: str) -> tuple[str, str]:
    """The part that an entry belongs to, and its path within that."""
    words = name.split("/")
    depth = 2 if words[0] == "brain" else 1
    return "/".join(words[:depth]), "/".join(words[depth:])


def unpack(job: dict[str, Any]) -> dict[str, Any]:
    """Fill each of `targets`, an empty directory by part. The archive has been verified, its entries' paths too."""
    directories = []
    with tarfile.open(job["archive"], "r:", encoding="utf-8") as archive:
        for entry in members(archive):
            part, inner = part_of(entry.name)
            if part not in job["targets"]:
                continue
            path = Path(job["targets"][part], inner)
            if entry.isdir():
                path.mkdir(0o700, exist_ok=not inner)
                directories.append((path, entry))
            elif entry.issym():
                path.symlink_to(entry.linkname)
            else:
                _write(archive, entry, path)
            # The operator may have another user id on this host. Files that a container wrote keep their owner.
            is_operators = entry.uid == job["from"] and (not inner or part in job["common"])
            os.chown(path, *(job["to"] if is_operators else (entry.uid, entry.gid)), follow_symlinks=False)
    for path, entry in reversed(directories):
        _finish(path, entry)
    return {}


def _write(archive: tarfile.TarFile, entry: tarfile.TarInfo, path: Path) -> None:
    content = archive.extractfile(entry)
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        if content:
            shutil.copyfileobj(content, file, CHUNK)
    _finish(path, entry)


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
