"""Holds that people put on a brain, or on a whole host, to keep every run from stopping it for a while.

Each is a file of its own outside the host's state, so that it needs no lock and can be placed while a deploy runs.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .._base.clock import epoch, is_time_stamp
from .._base.errors import BrainError
from .._files.layout import Layout
from .documents import read_document

# No instance's name has a dot.
WHOLE_HOST = "whole.host"


@dataclass(frozen=True)
class Hold:
    who: str
    since: str
    until: str
    reason: str = ""

    def damaged_fields(self) -> Iterator[str]:
        yield from (name for name in ("since", "until") if not is_time_stamp(getattr(self, name)))

    def __str__(self) -> str:
        return f"held by {self.who} until {self.until}" + (f": {self.reason}" if self.reason else "")


class Holds(dict[str, Hold]):
    """The holds in force, by instance name or `WHOLE_HOST`."""

    def on(self, name: str) -> Hold | None:
        return self.get(name) or self.get(WHOLE_HOST)

    def lines(self) -> list[str]:
        return [f"{'This host' if name == WHOLE_HOST else name} is {hold}" for name, hold in self.items()]


def hold_file(layout: Layout, name: str) -> Path:
    return layout.state / "holds" / f"{name}.json"


def load_holds(layout: Layout) -> Holds:
    holds = Holds()
    for path in sorted(hold_file(layout, WHOLE_HOST).parent.glob("*.json")):
        try:
            hold = read_document(path, Hold)
        except BrainError as error:
            # Someone meant to protect this brain, and no other brain should be blocked by that.
            holds[path.stem] = Hold("someone", "", "it is released", str(error))
            continue
        if hold and epoch(hold.until) > time.time():
            holds[path.stem] = hold
    return holds
