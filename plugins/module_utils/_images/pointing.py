"""Move a reference, forward or back."""

from __future__ import annotations

from .._docker.fleet import survey
from .._host.session import Session
from . import tags
from .pins import pins_in_force, set_pins
from .section import remember


def point(session: Session, reference: str, image_id: str, why: str) -> None:
    session.begin_changes()
    if before := session.engine.image(reference):
        # Retention removes it in its time. With no tag at all, it would stay for ever.
        tags.keep(session.engine, session.host.prefix, before.id)
    tags.set_tag(session.engine, image_id, reference)
    if session.state.requested_images.get(reference) != image_id:
        session.state.requested_images.pop(reference, None)
    pins = pins_in_force(session.state)
    set_pins(session.state, {name: pin for name, pin in pins.items() if pin.left or pin.reference != reference})
    session.save()
    session.journal.add(reference, f"tagged {tags.short(image_id)}", why)


def retreat(session: Session, reference: str, bad: str, good: str) -> bool:
    """Take the reference off a bad image once nothing runs it, or the next new or stopped brain would get it."""
    fleet = survey(session.engine, session.host.prefix, [reference, good])
    tagged, in_use = fleet.images[reference], {each.image_id for each in fleet.containers.values()}
    if "@" in reference or not (tagged and tagged.id == bad and fleet.images[good]) or bad in in_use:
        return False
    remember(session.state, "unproven", reference, bad)
    point(session, reference, good, f"no brain runs {tags.short(bad)}")
    return True
