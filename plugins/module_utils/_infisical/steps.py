"""Planned changes. Check mode shows the same list that a real run carries out."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from .client import ApiError, Client, Json


@dataclass(frozen=True)
class Step:
    phrase: str
    run: Callable[[], object]


def create(client: Client, doing: str, path: str, body: Json, exists: Callable[[], object]) -> None:
    """Create something that the server keeps unique. If a first try worked unheard, the repeat is refused."""
    try:
        client.call(doing, "POST", path, body)
    except ApiError as error:
        with suppress(ApiError):
            if error.status == 400 and exists():
                return
        raise
