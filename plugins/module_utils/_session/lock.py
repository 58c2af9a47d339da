"""The host lock, which lets one run at a time change a host.

It is an flock on a directory, so it dies with its process, and a run under sudo leaves no root-owned lock file.
"""

from __future__ import annotations

import fcntl
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from .._base.clock import now
from .._base.errors import BrainError
from .._base.redact import one_line
from .._files.atomic import write_file
from .._files.layout import Layout


class HostLock:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._holder_file = layout.state.parent / "holder.txt"
        self._descriptor: int | None = None
        self._announced = False

    def acquire(self, on_wait: Callable[[str], None], on_timeout: str = "Nothing was changed.") -> None:
        """Wait for the lock, calling `on_wait` with each holder's name. `on_timeout` ends the error's message."""
        descriptor = os.open(self._layout.shared, os.O_RDONLY)
        deadline = time.monotonic() + self._layout.host.lock_timeout
        reported = None
        while not _try_lock(descriptor):
            holder = self._holder()
            if time.monotonic() >= deadline:
                os.close(descriptor)
                raise BrainError(f"this host is locked by {holder}; try again when that ends. {on_timeout}")
            if holder != reported:
                on_wait(reported := holder)
            time.sleep(0.1)
        self._descriptor = descriptor

    @property
    def was_abandoned(self) -> bool:
        """Whether the holder before this one died while it made changes."""
        return not self._announced and self._holder_file.exists()

    def announce(self, who: str, command: str) -> None:
        """Say who holds the lock. A run with nothing to do never does, and so writes nothing."""
        if not self._announced:
            # A full disk must not keep the run that would free it from starting.
            with suppress(BrainError):
                note = one_line(f"{os.getpid()} {who} ({command}, since {now()})")
                write_file(self._holder_file, note, self._layout.account, 0o644)
            self._announced = True

    def release(self) -> None:
        if self._announced:
            self._holder_file.unlink(missing_ok=True)
        if self._descriptor is not None:
            os.close(self._descriptor)
        self._descriptor, self._announced = None, False

    def _holder(self) -> str:
        with suppress(OSError):
            pid, _, holder = self._holder_file.read_text("utf-8", "replace").partition(" ")
            if pid.isdecimal() and Path("/proc", pid).exists():
                return f"{one_line(holder[:200])}, process {pid}"
        return "another run"


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
