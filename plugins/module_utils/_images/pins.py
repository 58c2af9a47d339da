"""Keep a brain on the image it has, whatever its reference points at.

A pin is stored before the swap that it is for, and counts only while the brain's record has that image. So it takes
effect with the swap's commit, and not at all if the swap is undone.
"""

from __future__ import annotations

from dataclasses import dataclass

from .._state.records import State
from .section import store, stored


@dataclass(frozen=True)
class Pin:
    reference: str
    image_id: str
    # After a rollback: the image that it left.
    left: str = ""
    # During an update: the image that the reference still points at. The pin ends when that changes.
    ahead_of: str = ""

    @property
    def why(self) -> str:
        return "rolled back" if self.left else "ahead of its tag, since an update did not finish"


def pin_of(state: State, name: str) -> Pin | None:
    record = state.instances.get(name)
    pins = (Pin(**each) for each in state.features.get("images", {}).get("pins", {}).get(name, ()))
    return next(
        (pin for pin in pins if record and (pin.reference, pin.image_id) == (record.image, record.image_id)), None
    )


def pins_in_force(state: State) -> dict[str, Pin]:
    return {name: pin for name in stored(state, "pins") if (pin := pin_of(state, name))}


def set_pins(state: State, pins: dict[str, Pin], coming: dict[str, Pin] | None = None) -> None:
    """`coming` are for swaps that have yet to succeed."""
    listed: dict[str, list[dict[str, str]]] = {}
    for name, pin in (*(coming or {}).items(), *pins.items()):
        listed.setdefault(name, []).append(vars(pin))
    store(state, "pins", listed)
