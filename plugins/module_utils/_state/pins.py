"""Keep a brain on the image it has, whatever its reference points at.

A pin is stored before the swap that it is for, and counts only while the brain's record has that image. So it takes
effect with the swap's commit, and not at all if the swap is undone.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping

from .images import DeferredImage, Pin
from .records import State


def pin_of(state: State, name: str) -> Pin | None:
    record = state.instances.get(name)
    pins = state.features.images.pins.get(name, ())
    return next(
        (pin for pin in pins if record and (pin.reference, pin.image_id) == (record.image, record.image_id)), None
    )


def pins_in_force(state: State) -> dict[str, Pin]:
    return {name: pin for name in state.features.images.pins if (pin := pin_of(state, name))}


def deferred_images(state: State) -> dict[str, DeferredImage]:
    """By instance: the deferred updates and rollbacks that are still to be applied."""
    running = {name: record.image_id for name, record in state.instances.items()}
    return {name: each for name, each in state.features.images.deferred.items() if running.get(name) == each.replaces}


def expect_pins(state: State, coming: Mapping[str, Pin]) -> None:
    """Store the pins of swaps that are about to begin, and forget those of earlier swaps that failed."""
    images, in_force = state.features.images, pins_in_force(state)
    images.deferred = deferred_images(state)
    drop_pins(state, lambda name, pin: pin is not in_force.get(name) and name not in images.deferred)
    for name, pin in coming.items():
        images.pins[name] = [pin, *images.pins.get(name, ())]


def drop_pins(state: State, condition: Callable[[str, Pin], bool]) -> None:
    """`condition` gets an instance's name and one of its pins, whether in force or still to come."""
    images = state.features.images
    kept = {name: [pin for pin in pins if not condition(name, pin)] for name, pins in images.pins.items()}
    images.pins = {name: pins for name, pins in kept.items() if pins}
