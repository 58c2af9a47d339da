"""The images' section of a host's state, which has one part for each thing that is remembered."""

from __future__ import annotations

from typing import Any

from .._state.records import State


def stored(state: State, part: str) -> dict[str, Any]:
    """A copy, to read."""
    return dict(state.features.get("images", {}).get(part, {}))


def store(state: State, part: str, content: dict[str, Any]) -> None:
    if content != stored(state, part):
        state.features.setdefault("images", {})[part] = content


def remember(state: State, part: str, key: str, value: object) -> None:
    """Set one entry of a part, or with None, drop it."""
    entries = {**stored(state, part), key: value}
    store(state, part, {each: entry for each, entry in entries.items() if entry is not None})
