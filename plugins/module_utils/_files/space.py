"""The one check for free disk space."""

from __future__ import annotations

import shutil
from pathlib import Path

from .._base.errors import BrainError
from .._base.text import readable_size

# Kept free beyond what a job needs, since brains go on writing to the same disk.
RESERVE_BYTES = 64 * 2**20


def require_room(size: int, directory: Path, purpose: str) -> None:
    """Refuse unless `size` bytes fit in `directory` with some to spare. `purpose` is, say, "a snapshot"."""
    needed, free = size + RESERVE_BYTES, shutil.disk_usage(directory).free
    if needed > free:
        raise BrainError(
            f"{purpose} needs {readable_size(needed)} free in {directory}, which has {readable_size(free)}; make room"
        )
