"""A read-only view of the host's files that answers each question once, so that one plan sees one state."""

from __future__ import annotations

import os
import re
import stat
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from .._settings.fields import Invalid

MAX_FILE_BYTES = 2**20


class Location(NamedTuple):
    """Which directory a path leads to. It is the same through every link and mount, and differs for a copy."""

    device: str
    # From the root of that device's file system.
    path: Path


def mount_table(process: int | str = "self") -> dict[str, Location]:
    """What a process has at each of its mount points. Every account may read this, and it follows renames."""
    try:
        lines = os.fsdecode(Path(f"/proc/{process}/mountinfo").read_bytes()).split("\n")[:-1]
    except OSError:
        return {}
    mounts = (line.split(" ", 5)[2:5] for line in lines)
    return {
        _unescape(point): Location(device, Path(_unescape(root)))
        for device, root, point in mounts
        if not root.endswith("//deleted")
    }


def _unescape(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), path)


def mounts_within(directory: Path) -> list[Path]:
    """The mount points at or under a real path."""
    return [Path(point) for point in mount_table() if f"{point}/".startswith(f"{directory}/")]


class Disk:
    def __init__(self) -> None:
        self._stats: dict[Path, os.stat_result | None] = {}
        self._contents: dict[Path, bytes] = {}

    def stat(self, path: Path) -> os.stat_result | None:
        if path not in self._stats:
            try:
                self._stats[path] = path.stat()
            except (FileNotFoundError, NotADirectoryError):
                self._stats[path] = None
            except OSError as error:
                raise Invalid(f"cannot read {path}: {error.strerror}") from error
            except ValueError:
                self._stats[path] = None  # No file has a NUL in its name.
        return self._stats[path]

    def exists(self, path: Path) -> bool:
        return self.stat(path) is not None

    def is_file(self, path: Path) -> bool:
        found = self.stat(path)
        return found is not None and stat.S_ISREG(found.st_mode)

    def has_entries(self, directory: Path) -> bool:
        try:
            return self.exists(directory) and any(directory.iterdir())
        except OSError:
            return True  # Only a container, running as root, can have closed it to us.

    def real_path(self, path: Path) -> Path:
        return Path(os.path.realpath(path))  # Path.resolve raises on a loop of links.

    @cached_property
    def _mounts(self) -> dict[str, Location]:
        return mount_table()

    def location(self, path: Path) -> Location:
        real = self.real_path(path)
        for point in (real, *real.parents):
            if mount := self._mounts.get(str(point)):
                return Location(mount.device, mount.path / real.relative_to(point))
        return Location("", real)

    def path_to(self, location: Location) -> Path | None:
        """A path that leads to the directory now, if there is one."""
        for point, mount in self._mounts.items():
            if mount.device == location.device and location.path.is_relative_to(mount.path):
                path = point / location.path.relative_to(mount.path)
                if self.location(path) == location:
                    return path
        return None

    def last_write(self, directory: Path) -> int:
        """The time, in nanoseconds, of the newest file that we can see. Merely reading a database leaves it alone."""
        files = (Path(folder, name) for folder, _, names in os.walk(directory) for name in names)
        statuses = (self.stat(path) for path in files if not path.name.endswith("-shm") and os.access(path, os.F_OK))
        return max((status.st_mtime_ns for status in statuses if status and status.st_size), default=0)

    def read(self, path: Path) -> bytes | None:
        """A file's content, or None if it does not exist. Raises `Invalid` if it cannot be had."""
        if (found := self.stat(path)) is None:
            return None
        if not self.is_file(path):
            raise Invalid(f"{path} is not a file")
        if found.st_size > MAX_FILE_BYTES:
            raise Invalid(f"{path} is over the limit of {MAX_FILE_BYTES // 2**20} MiB")
        if path not in self._contents:
            try:
                self._contents[path] = path.read_bytes()
            except OSError as error:
                raise Invalid(f"cannot read {path}: {error.strerror}") from error
        return self._contents[path]

    def text(self, path: Path) -> str | None:
        content = self.read(path)
        try:
            return None if content is None else content.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise Invalid(f"{path} is not UTF-8 text; save it as UTF-8") from None


class EmptyDisk(Disk):
    """The disk of a host that has nothing on it yet."""

    def stat(self, path: Path) -> None:
        return None

    def real_path(self, path: Path) -> Path:
        return path

    def location(self, path: Path) -> Location:
        return Location("", path)
