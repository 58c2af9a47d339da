"""The program that packs a data directory's changes into a file, and applies that file on another host.

It runs as root in a helper container that sees nothing else, and imports only the standard library. Each record of the
file is a line of JSON. One for a block of a file is followed by its bytes.
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import stat
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

_BLOCK = 2**18
# A write that falls in the same tick as an earlier one leaves ctime as it was, and some file systems count seconds.
_TICK_NS = 10**9


class Sent(NamedTuple):
    """What the other host has of one entry."""

    inode: int
    # Zero if the entry may have changed without showing it.
    ctime: int
    links: int
    blocks: list[str]


def _walk(folder: str, relative: str) -> Iterator[tuple[str, os.stat_result]]:
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as listing:
        for entry in list(listing):
            with suppress(FileNotFoundError):
                status = entry.stat(follow_symlinks=False)
                yield relative + entry.name, status
                if stat.S_ISDIR(status.st_mode):
                    yield from _walk(entry.path, f"{relative}{entry.name}/")


class _Packer:
    def __init__(self, source: str, out: BinaryIO, before: dict[str, Sent]) -> None:
        self._source, self._out, self._before = source, out, before
        self.sent: dict[str, Sent] = {}
        self._settled_before = time.time_ns() - _TICK_NS
        # For files with several hard links, by device and inode: their first name, and whether this pass sent them.
        self._first_names: dict[tuple[int, int], tuple[str, bool]] = {}

    def run(self) -> None:
        folders = {"": Path(self._source).stat()}
        for name, status in _walk(self._source, ""):
            if stat.S_ISDIR(status.st_mode):
                folders[name], self.sent[name] = status, Sent(status.st_ino, 0, 0, [])
                self._write("folder", name)
            else:
                with suppress(FileNotFoundError):
                    self._entry(name, status)
        for name in self._before.keys() - self.sent.keys():
            if name.rpartition("/")[0] in folders:
                self._write("delete", name)
        for name, status in folders.items():
            with suppress(FileNotFoundError):
                self._attributes(name, status)
        self._write("end", "")

    def _entry(self, name: str, status: os.stat_result) -> None:
        before, key = self._before.get(name), (status.st_dev, status.st_ino)
        first_name, was_sent = self._first_names.get(key, ("", False))
        unchanged = before is not None and before[:2] == (status.st_ino, status.st_ctime_ns) and not was_sent
        if before and unchanged:
            self.sent[name] = before
        else:
            blocks = self._content(name, status, first_name)
            ctime = status.st_ctime_ns if status.st_ctime_ns < self._settled_before else 0
            self.sent[name] = Sent(status.st_ino, ctime, status.st_nlink, blocks)
        if status.st_nlink > 1:
            self._first_names.setdefault(key, (name, not unchanged))

    def _content(self, name: str, status: os.stat_result, first_name: str) -> list[str]:
        path, blocks = Path(self._source, name), []
        if first_name:
            self._write("hard link", name, first_name)
            return []
        if stat.S_ISREG(status.st_mode):
            with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                blocks = self._blocks(name, status, file)
        elif stat.S_ISLNK(status.st_mode):
            self._write("link", name, os.readlink(path))  # noqa: PTH115 (Path would tidy the target)
        else:
            self._write("node", name, status.st_mode, status.st_rdev)
        self._attributes(name, status)
        return blocks

    def _blocks(self, name: str, status: os.stat_result, file: BinaryIO) -> list[str]:
        before = self._before.get(name)
        known = before.blocks if before and before.links == status.st_nlink == 1 else []
        self._write("file", name, status.st_size, bool(known))
        digests: list[str] = []
        for position in range(0, status.st_size, _BLOCK):
            block = file.read(min(_BLOCK, status.st_size - position))
            digests.append(hashlib.sha256(block).hexdigest()[:32])
            is_new = len(digests) > len(known)
            # Beyond what it has, the other side has a hole.
            if block != bytes(len(block)) if is_new else digests[-1] != known[len(digests) - 1]:
                self._write("block", name, position, len(block))
                self._out.write(block)
        return digests

    def _attributes(self, name: str, status: os.stat_result) -> None:
        path, extended = Path(self._source, name), {}
        with suppress(OSError):  # Not every file system has them.
            keys = os.listxattr(path, follow_symlinks=False)
            extended = {key: os.getxattr(path, key, follow_symlinks=False).hex() for key in keys}
        self._write("attributes", name, status.st_uid, status.st_gid, status.st_mode, status.st_mtime_ns, extended)

    def _write(self, *record: object) -> None:
        self._out.write(f"{json.dumps(record)}\n".encode())


def pack(source: str, packed: str, index: str) -> None:
    """Write what has changed since the call that left `index`, or everything if there was none."""
    before = {}
    if Path(index).exists():
        before = {name: Sent(*each) for name, each in json.loads(Path(index).read_bytes()).items()}
    else:
        # A write through mmap moves ctime only if its page was clean, so make every page clean first.
        subprocess.run(["sync", "-f", source], check=True)
    with Path(packed).open("wb") as out:
        owner = Path(packed).parent.stat()
        os.fchown(out.fileno(), owner.st_uid, owner.st_gid)
        packer = _Packer(source, out, before)
        packer.run()
    Path(index).write_text(json.dumps(packer.sent))


def unpack(packed: str, target: str) -> None:
    with Path(packed).open("rb") as records:
        for line in records:
            if not line.endswith(b"\n"):
                break
            kind, name, *details = json.loads(line)
            if kind == "end":
                subprocess.run(["sync", "-f", target], check=True)
                return
            _apply(records, Path(target), kind, Path(target, name), details)
    raise OSError(0, "the copy is incomplete", packed)


def _apply(records: BinaryIO, target: Path, kind: str, path: Path, details: list[Any]) -> None:
    is_folder = path.is_dir() and not path.is_symlink()
    if kind == "block":
        with path.open("r+b") as file:
            file.seek(details[0])
            file.write(records.read(details[1]))
    elif kind == "attributes":
        _set_attributes(path, *details)
    elif kind == "file" and details[1]:
        os.truncate(path, details[0])
    elif not (kind == "folder" and is_folder):
        if is_folder:
            shutil.rmtree(path)
        path.unlink(missing_ok=True)
        _create(target, kind, path, details)


def _create(target: Path, kind: str, path: Path, details: list[Any]) -> None:
    if kind == "folder":
        path.mkdir(0o700)
    elif kind == "file":
        path.touch(0o600)
        os.truncate(path, details[0])
    elif kind == "link":
        path.symlink_to(details[0])
    elif kind == "hard link":
        os.link(target / details[0], path, follow_symlinks=False)
    elif kind == "node":
        os.mknod(path, *details)


def _set_attributes(path: Path, uid: int, gid: int, mode: int, mtime: int, extended: dict[str, str]) -> None:
    os.lchown(path, uid, gid)
    if not stat.S_ISLNK(mode):
        path.chmod(stat.S_IMODE(mode))
    for key, value in extended.items():
        with suppress(OSError):  # A helper may not set every one.
            os.setxattr(path, key, bytes.fromhex(value), follow_symlinks=False)
    os.utime(path, ns=(mtime, mtime), follow_symlinks=False)


if __name__ == "__main__":
    try:
        print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
    except OSError as failure:
        sys.exit(f"{failure.filename}: {failure.strerror}")
