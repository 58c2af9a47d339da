"""Keep a brain on the image it has, whatever its reference points at.

A pin is stored before the swap that it is for, and counts only while the brain's record has that image. So it takes
effect with the swap's commit, and not at all if the swap is undone.
"""

from __future__ import annotations

from .images import Pin
from .records import State


def pin_of(state: State, name: str) -> Pin | None:
    record = state.instances.get(name)
    pins = state.features.images.pins.get(name, ())
    return next(
        (pin for pin in pins if record and (pin.reference, pin.image_id) == (record.image, record.image_id)), None
    )


def pins_in_force(state: State) -> dict[str, Pin]:
    return {name: pin for name in state.features.images.pins if (pin := pin_of(state, name))}


def set_pins(state: State, pins: dict[str, Pin], coming: dict[str, Pin] | None = None) -> None:
    """`coming` are for swaps that have yet to succeed."""
    listed: dict[str, list[Pin]] = {}
    for name, pin in (*(coming or {}).items(), *pins.items()):
        listed.setdefault(name, []).append(pin)
    state.features.images.pins = listed
