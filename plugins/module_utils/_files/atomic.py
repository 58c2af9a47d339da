"""Write files so that a reader, or the next run after a crash, sees the old content or the new and nothing between."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from .._base.errors import BrainError
from .layout import Account


def write_file(path: Path, content: str | bytes, account: Account, mode: int = 0o600, *, group: int = -1) -> None:
    """Replace a file, or the file that it links to. Call it under the host lock: the staging name is fixed.

    It gets `group` if this process is in that group, or is root.
    """
    path = path.resolve()
    staging = path.with_name(f".{path.name}.tmp")
    try:
        staging.unlink(missing_ok=True)
        with os.fdopen(os.open(staging, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            give(file.fileno(), account)
            with suppress(PermissionError):
                os.fchown(file.fileno(), -1, group)
            os.fchmod(file.fileno(), mode)
            os.fsync(file.fileno())
        rename(staging, path)
    except OSError as error:
        if staging.is_file():
            staging.unlink()
        raise BrainError(f"cannot write {path}: {error.strerror}") from error


def rename(source: Path, destination: Path) -> None:
    """Rename within one directory, durably."""
    source.replace(destination)
    directory = os.open(destination.parent, os.O_RDONLY)
    try:
        os.fsync(directory)
    finally:
        os.close(directory)


def make_directory(path: Path, account: Account, mode: int = 0o755) -> None:
    """Create a directory and its missing parents for the account. One that exists is left as it is."""
    if path.is_dir():
        return
    make_directory(path.parent, account)
    try:
        path.mkdir(mode, exist_ok=True)
        give(path, account)
    except OSError as error:
        raise BrainError(f"cannot create {path}: {error.strerror}") from error


def give(target: Path | int, account: Account) -> None:
    """Keep a run under sudo from leaving files that the operator cannot open."""
    if os.geteuid() == 0:
        os.chown(target, account.uid, account.gid)
