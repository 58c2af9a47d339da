"""Wait for a store, and tell the user why: a quota or a change that spreads can take minutes."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from threading import Lock

# With no handler, as in brainctl, Python prints its warnings on standard error.
PROGRESS = logging.getLogger("binabik.brain.progress")
_BRIEF_SECONDS = 1
_REPEAT_SECONDS = 30


class Waiter:
    """A store's threads share one, so that fifty brains that wait for the same thing make one line."""

    def __init__(self, sleep: Callable[[float], None] = time.sleep) -> None:
        self._sleep, self._lock = sleep, Lock()
        self._quiet_until: dict[str, float] = {}

    def wait(self, seconds: float, awaited: str) -> None:
        """`awaited` completes "Waiting for ...", and holds no secret."""
        with self._lock:
            if seconds >= _BRIEF_SECONDS and (now := time.monotonic()) >= self._quiet_until.get(awaited, 0):
                self._quiet_until[awaited] = now + _REPEAT_SECONDS
                PROGRESS.warning("Waiting for %s.", awaited)
        self._sleep(seconds)
