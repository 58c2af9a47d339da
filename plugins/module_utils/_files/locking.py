"""Lock a directory against other runs, on a machine that is no brain host, such as a robot."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .._base.errors import BrainError


@contextmanager
def locked(directory: Path, remedy: str) -> Iterator[None]:
    """`remedy` is for a directory that cannot be opened."""
    try:
        descriptor = os.open(directory, os.O_RDONLY)
    except OSError as error:
        raise BrainError(f"cannot open {directory}: {error.strerror}; {remedy}") from error
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
