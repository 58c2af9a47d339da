"""The program that copies data directories as root in a helper container. It imports only the standard library.

It makes one directory equal to another, and writes only the files and blocks that differ. So a copy that was made while
the brain ran is finished quickly once the brain has stopped. Owners, modes, times, extended attributes, links, holes
and special files are kept. A running container can swap a file for a link at any moment, so no link is ever followed.
"""

# pathlib is slow to import, and cannot work from a directory descriptor.
# ruff: noqa: PTH102, PTH208

from __future__ import annotations

import errno
import fcntl
import json
import os
import stat
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

# By directory and name: the inode and ctime of each file whose copy is known to be right.
Verified = dict[str, dict[str, tuple[int, int]]]

_BLOCK = 2**17
_BYTES_PER_THREAD = 2**25
_FICLONE = 0x40049409
# A write that falls in the same tick as an earlier one leaves ctime as it was, and some file systems count seconds.
_TICK_NS = 10**9
# Beyond this many files, one sync of the file system is quicker than one for each file.
_MOST_SYNCED_SINGLY = 64
# What a running writer can cause. The pass after it has stopped puts these files right.
_RACES = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EINVAL, errno.ENXIO)
_UNREADABLE = (FileNotFoundError, NotADirectoryError, PermissionError)


class Mirror:
    """One pass over a tree. With `live`, the source is in use."""

    def __init__(self, verified: Verified, *, live: bool) -> None:
        self._verified_before, self._live = verified, live
        self.verified: Verified = {}
        self._settled_before = time.time_ns() - _TICK_NS
        # For files with several hard links, by device and inode: their first name, and whether this pass wrote them.
        self._first_names: dict[tuple[int, int], str] = {}
        self._rewritten: set[tuple[int, int]] = set()
        self._syncs_left = 0 if live else _MOST_SYNCED_SINGLY
        self._root = -1

    def run(self, source: str, target: str) -> Mirror:
        if self._live:
            # A write through mmap moves ctime only if its page was clean, so make every page clean first.
            _sync_file_system(source)
        with suppress(FileExistsError):
            os.mkdir(target, 0o700)
        with _opened(source, None, os.O_DIRECTORY) as reading, _opened(target, None, os.O_DIRECTORY) as self._root:
            self._directory(reading, self._root, "")
        if not self._syncs_left:
            _sync_file_system(target)
        return self

    def _directory(self, source: int, target: int, path: str) -> None:
        before, verified = self._verified_before.get(path, {}), self.verified.setdefault(path, {})
        entries = _entries(source)
        surplus = set(os.listdir(target)) - entries.keys()
        for name in surplus:
            _remove(target, name)
        changed, rewritten = bool(surplus), self._rewritten
        for name, status in entries.items():
            version = (status.st_ino, status.st_ctime_ns)
            if before.get(name) == version and not (rewritten and (status.st_dev, status.st_ino) in rewritten):
                verified[name] = version
                if status.st_nlink > 1:
                    self._first_names.setdefault((status.st_dev, status.st_ino), path + name)
                continue
            try:
                changed |= self._entry(source, target, path, name, status)
            except OSError as error:
                if not (self._live and error.errno in _RACES):
                    raise OSError(error.errno, error.strerror, error.filename2 or path + name) from None
            else:
                if not stat.S_ISDIR(status.st_mode) and status.st_ctime_ns < self._settled_before:
                    verified[name] = version
        if _copy_attributes(source, target) or changed:
            self._sync(target)

    def _entry(self, source: int, target: int, path: str, name: str, status: os.stat_result) -> bool:
        """Returns whether the entry is new in the target."""
        present, kind = _status(target, name), stat.S_IFMT(status.st_mode)
        reusable = present is not None and stat.S_IFMT(present.st_mode) == kind
        if kind != stat.S_IFDIR:
            reusable = reusable and kind == stat.S_IFREG and present is not None and present.st_nlink == 1
        first_name = self._first_names.get((status.st_dev, status.st_ino))
        if present and (first_name or not reusable):
            _remove(target, name)
        if first_name:
            os.link(first_name, name, src_dir_fd=self._root, dst_dir_fd=target, follow_symlinks=False)
            return True
        if kind == stat.S_IFDIR:
            if not reusable:
                os.mkdir(name, 0o700, dir_fd=target)
            with _opened(name, source, os.O_DIRECTORY) as reading, _opened(name, target, os.O_DIRECTORY) as writing:
                self._directory(reading, writing, f"{path}{name}/")
            return not reusable
        if kind == stat.S_IFREG:
            self._file(source, target, name)
        else:
            _make_special_file(source, target, name, status)
        if status.st_nlink > 1:
            self._first_names[status.st_dev, status.st_ino] = path + name
            self._rewritten.add((status.st_dev, status.st_ino))
        return not reusable

    def _file(self, source: int, target: int, name: str) -> None:
        # Nothing can have changed on a read-only mount inside the target.
        access = os.O_RDONLY if os.fstatvfs(target).f_flag & os.ST_RDONLY else os.O_RDWR | os.O_CREAT
        with _opened(name, source, os.O_RDONLY) as reading, _opened(name, target, access) as writing:
            if _copy_content(reading, writing) | _copy_attributes(reading, writing):
                self._sync(writing)

    def _sync(self, descriptor: int) -> None:
        if self._syncs_left:
            self._syncs_left -= 1
            os.fsync(descriptor)


@contextmanager
def _opened(name: str, directory: int | None, flags: int) -> Iterator[int]:
    descriptor = os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600, dir_fd=directory)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _status(directory: int, name: str) -> os.stat_result | None:
    try:
        return os.lstat(name, dir_fd=directory)
    except FileNotFoundError:
        return None


def _entries(directory: int) -> dict[str, os.stat_result]:
    """Each entry's status, by name. It runs while the brain is down, so it avoids a call to `_status` per file."""
    found = {}
    for name in os.listdir(directory):
        try:
            found[name] = os.lstat(name, dir_fd=directory)
        except FileNotFoundError:
            continue
    return found


def _remove(directory: int, name: str) -> None:
    """A mount point cannot be removed. It is emptied, and stays with the directories that lead to it."""
    try:
        os.unlink(name, dir_fd=directory)
    except IsADirectoryError:
        with _opened(name, directory, os.O_DIRECTORY) as inner:
            for each in os.listdir(inner):
                _remove(inner, each)
        try:
            os.rmdir(name, dir_fd=directory)
        except OSError as error:
            if error.errno not in (errno.EBUSY, errno.ENOTEMPTY):
                raise


def _make_special_file(source: int, target: int, name: str, status: os.stat_result) -> None:
    if stat.S_ISLNK(status.st_mode):
        os.symlink(os.readlink(name, dir_fd=source), name, dir_fd=target)
    else:
        os.mknod(name, status.st_mode, status.st_rdev, dir_fd=target)
    os.chown(name, status.st_uid, status.st_gid, dir_fd=target, follow_symlinks=False)
    os.utime(name, ns=(status.st_atime_ns, status.st_mtime_ns), dir_fd=target, follow_symlinks=False)


def _copy_attributes(source: int, target: int) -> bool:
    """Returns whether any differed."""
    wanted, present = os.fstat(source), os.fstat(target)
    with suppress(OSError):  # Not every file system has them, and a helper may not set every one.
        names = os.listxattr(source)
        for name in names:
            os.setxattr(target, name, os.getxattr(source, name))
        for name in set(os.listxattr(target)).difference(names):
            os.removexattr(target, name)
    if all(getattr(wanted, key) == getattr(present, key) for key in ("st_uid", "st_gid", "st_mode", "st_mtime_ns")):
        return False
    os.fchown(target, wanted.st_uid, wanted.st_gid)
    os.fchmod(target, stat.S_IMODE(wanted.st_mode))
    os.utime(target, ns=(wanted.st_atime_ns, wanted.st_mtime_ns))
    return True


def _copy_content(source: int, target: int) -> bool:
    """Returns whether any differed."""
    size, size_before = os.fstat(source).st_size, os.fstat(target).st_size
    if size != size_before:
        os.ftruncate(target, size)
    if size > _BLOCK:
        with suppress(OSError):  # Btrfs and XFS can share the blocks.
            fcntl.ioctl(target, _FICLONE, source)
            return True
    shares = min(size // _BYTES_PER_THREAD + 1, len(os.sched_getaffinity(0)), 4)
    share = (size // shares // _BLOCK + 1) * _BLOCK
    results: list[bool | OSError] = []

    def copy_share(start: int) -> None:
        try:
            results.append(_copy_blocks(source, target, start, min(start + share, size), size_before))
        except OSError as error:
            results.append(error)

    threads = [threading.Thread(target=copy_share, args=(start,)) for start in range(share, size, share)]
    for thread in threads:
        thread.start()
    copy_share(0)
    for thread in threads:
        thread.join()
    for result in results:
        if isinstance(result, OSError):
            raise result
    return size != size_before or any(results)


def _copy_blocks(source: int, target: int, position: int, end: int, target_size: int) -> bool:
    """Write the blocks that differ. Beyond `target_size` the target is a hole, which reads as zeros."""
    changed, zeros = False, bytes(min(_BLOCK, end - position))
    while position < end:
        length = min(_BLOCK, end - position)
        wanted = os.pread(source, length, position)
        if wanted != (os.pread(target, length, position) if position < target_size else zeros[:length]):
            changed, written = True, 0
            while written < len(wanted):
                written += os.pwrite(target, wanted[written:], position + written)
        position += length
        if wanted == zeros:
            position = min(_next_data(source, position, end), _next_data(target, position, end))
    return changed


def _next_data(descriptor: int, position: int, end: int) -> int:
    try:
        return os.lseek(descriptor, position, os.SEEK_DATA)
    except OSError as error:
        return end if error.errno == errno.ENXIO else position


def _sync_file_system(path: str) -> None:
    if os.spawnlp(os.P_WAIT, "sync", "sync", "-f", path):
        raise OSError(errno.EIO, "cannot write to the disk", path)


def copy_ahead(source: str, target: str) -> Verified:
    """Copy a directory that is in use. The second pass takes what changed during the long first one."""
    verified: Verified = {}
    for _ in range(2):
        verified = Mirror(verified, live=True).run(source, target).verified
    return verified


def copy(source: str, target: str, verified: Verified | None = None) -> None:
    """Copy a directory that has no writer. `verified` is what `copy_ahead` returned."""
    Mirror(verified or {}, live=False).run(source, target)


def copy_in_two_steps(source: str, target: str, ahead: str) -> None:
    """Take each step when a line arrives, and answer with one byte. The second comes once the writer has stopped."""
    if not sys.stdin.readline():
        os._exit(1)
    verified = copy_ahead(source, target) if ahead else {}
    os.write(1, b".")
    if sys.stdin.readline():
        copy(source, target, verified)
        os.write(1, b".")
    os._exit(0)


def clear(path: str) -> None:
    with _opened(path, None, os.O_DIRECTORY) as directory:
        for name in os.listdir(directory):
            _remove(directory, name)
        os.fsync(directory)


def measure(path: str) -> tuple[int, int]:
    """The bytes that a directory takes on the disk, and how many entries it has, as far as this account can read."""
    return _measure(path, None, set())


def _measure(name: str, parent: int | None, linked: set[tuple[int, int]]) -> tuple[int, int]:
    size = count = 0
    with suppress(*_UNREADABLE), _opened(name, parent, os.O_DIRECTORY) as directory:
        for entry, status in _entries(directory).items():
            if (status.st_dev, status.st_ino) not in linked:
                size, count = size + status.st_blocks * 512, count + 1
            if stat.S_ISDIR(status.st_mode):
                inner_size, inner_count = _measure(entry, directory, linked)
                size, count = size + inner_size, count + inner_count
            elif status.st_nlink > 1:
                linked.add((status.st_dev, status.st_ino))
    return size, count


if __name__ == "__main__":
    try:
        print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
    except OSError as failure:
        sys.exit(f"{failure.filename}: {failure.strerror}")
