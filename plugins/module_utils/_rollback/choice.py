"""Pick the earlier image that a brain goes back to."""

from __future__ import annotations

import time
from dataclasses import dataclass
from pathlib import Path

from .._clock import DAY, epoch
from .._host.session import Session
from .._images.pins import pin_of
from .._images.tags import short
from .._images.words import how_to
from .._settings.fields import Invalid

_UNITS = (("days", DAY), ("hours", 3600), ("minutes", 60))


@dataclass(frozen=True)
class Earlier:
    """An entry of a brain's history."""

    image: str
    image_id: str
    snapshot: str
    replaced: str

    def __str__(self) -> str:
        return f"{short(self.image_id)} (ran until {self.replaced})"

    @property
    def age(self) -> str:
        seconds = int(time.time() - epoch(self.replaced))
        return next((f"{seconds // size} {unit}" for unit, size in _UNITS if seconds >= 2 * size), f"{seconds} s")


def choose(session: Session, name: str, to: str, *, snapshot: bool) -> Earlier | None:
    """None if the brain is there already, so that repeating a rollback never goes further back."""
    record, pin, to = session.state.instances.get(name), pin_of(session.state, name), to.removeprefix("sha256:")
    # The snapshot of a store that another tool left has no known image.
    history = [Earlier(**entry) for entry in reversed(record.history) if entry["image_id"]] if record else []
    if not record or not history:
        raise Invalid("has run no other image, so there is nothing to roll back to")
    others = [each for each in history if each.image_id != record.image_id]
    if not to and pin and pin.left:
        return None
    if to and record.image_id.removeprefix("sha256:").startswith(to) and not snapshot:
        return None
    matching = [each for each in history if each.image_id.removeprefix("sha256:").startswith(to)] if to else others[:1]
    offer = f"{how_to(session.request, 'to')} with one of {', '.join(map(str, others)) or 'none'}"
    if len({each.image_id for each in matching}) != 1:
        raise Invalid(f"{'several' if matching else 'none'} of its kept images match; {offer}")
    earlier = matching[0]
    if not session.engine.image(earlier.image_id):
        raise Invalid(f"its image {short(earlier.image_id)} was removed from this host; load it again, or {offer}")
    if snapshot and not Path(earlier.snapshot).is_dir():
        raise Invalid(f"its snapshot {earlier.snapshot} is gone; roll back without it, or restore a backup")
    return earlier
