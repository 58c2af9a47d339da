"""How one container's step ended."""

from __future__ import annotations

from dataclasses import dataclass, field

DONE, UNDONE, FAILED, DOWN, NOT_BEGUN = "done", "undone", "failed", "down", "not begun"


@dataclass
class Outcome:
    result: str = NOT_BEGUN
    error: str = ""
    log: list[str] = field(default_factory=list)
    # Whether a stop ran out of time, so that the container lost what it had not yet written.
    killed: bool = False
    set_aside: str = ""
