"""Tell a parser whose time grows faster than its input."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise

# Up to the longest value that a variable can have.
_SIZES = (900, 3600, 14_400, 57_600)
_MEASURABLE_SECONDS = 0.15


def check_growth(seconds_for: Callable[[int], float]) -> None:
    """An input four times as long may take four times as long, and sixteen is quadratic."""
    before = seconds_for(_SIZES[0])
    for smaller, size in pairwise(_SIZES):
        now = seconds_for(size)
        # It has to show twice, since a collection or a busy machine can slow any one run.
        if now > max(_MEASURABLE_SECONDS, 10 * before) and seconds_for(size) > 10 * seconds_for(smaller):
            raise AssertionError(f"{size} characters took {now:.2f} s, and {smaller} took {before:.2f} s")
        before = now
