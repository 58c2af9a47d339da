"""Wait for something to become true, with a deadline that a loaded machine can meet."""

import http.client
import time


def wait_for(condition, what="the condition", timeout=90):
    """The first true result of `condition`. A refused or dropped connection counts as "not yet"."""
    deadline = time.monotonic() + timeout
    pause = 0.02
    while True:
        try:
            if last := condition():
                return last
        except (OSError, http.client.HTTPException) as error:
            last = error
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what}; last result: {last!r}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.25)
