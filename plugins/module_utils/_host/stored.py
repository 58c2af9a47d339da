"""A host's settings as its own state remembers them, for work that has no inventory at hand."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from .._settings.contract import MEMORY
from .._state.records import State


def stored_settings(state: State, names: Iterable[str]) -> dict[str, Any]:
    """Raw settings for `parse_host`, with those of the named instances that the state knows."""
    wanted = set(names) - {MEMORY}
    instances = [record.settings for name, record in state.instances.items() if name in wanted and record.settings]
    return {**state.settings, "instances": instances}
