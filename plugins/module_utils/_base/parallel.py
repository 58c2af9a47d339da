"""Make many slow calls at once."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_AT_ONCE = 32


def in_parallel(
    function: Callable[[_Item], _Result], items: Iterable[_Item], at_once: int | None = None
) -> list[_Result]:
    """Results in order. After an error, calls that have not begun are dropped."""
    with ThreadPoolExecutor(at_once or _AT_ONCE) as pool:
        return list(pool.map(function, items))
