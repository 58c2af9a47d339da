"""A read-only view of the host's files that answers each question once, so that one plan sees one state."""

from __future__ import annotations

import os
import stat
from pathlib import Path
from typing import NamedTuple

from .._settings.fields import Invalid

MAX_FILE_BYTES = 2**20


class Location(NamedTuple):
    """Which directory a path leads to. It is the same through every link and mount, and differs for a copy."""

    device: str
    # From the root of that device's file system.
    path: Path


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
