"""A planned change. Check mode shows the same list of steps that a real run carries out."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Step:
    # Holds in check mode too: "create the account ops".
    summary: str
    apply: Callable[[], object]
    # For a change to a machine. Calls to a secret store have no use for it.
    needs_root: bool = True
