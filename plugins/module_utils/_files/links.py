"""Hard-link a file into place."""

from __future__ import annotations

from pathlib import Path

from .._base.errors import BrainError
from .atomic import rename


def link_file(path: Path, original: Path) -> None:
    """Replace `path` atomically. Call it under the host lock: the staging name is fixed."""
    staging = path.with_name(f".{path.name}.tmp")
    try:
        staging.unlink(missing_ok=True)
        staging.hardlink_to(original.resolve())
        rename(staging, path)
    except OSError as error:
        raise BrainError(f"cannot link {path} to {original}: {error.strerror}") from error
