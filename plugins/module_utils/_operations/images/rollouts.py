"""Work out which images the latest rollout brought, on one host or across many, so that a rollback needs no names."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..._docker.images import CONTEXT_LABEL, title
from ..._plan.images import affected, references_of
from ..._session.session import Session
from ..._state.pins import pin_of

# The time of a change that the inventory asks for and that has not happened. It sorts after every real one.
_PENDING = "pending"


class ImageChange(NamedTuple):
    """An image that a run gave to a brain, or tried to, or that a rollback took away from one."""

    fingerprint: str
    title: str
    at: str
    # Empty if it is not known.
    run: str


def fingerprint_of(session: Session, image_id: str) -> str:
    """The same on every host that built the image from the same sources or pulled it, which its id is not."""
    if (image := session.engine.image(image_id)) is None:
        return image_id
    return image.labels.get(CONTEXT_LABEL) or hashlib.sha256(image.content.encode()).hexdigest()


def image_changes(session: Session) -> list[ImageChange]:
    """The latest change to each brain's image, and the changes that were tried and have not reached every brain."""
    changes = set(_changes_by_id(session))
    fingerprints = {image_id: fingerprint_of(session, image_id) for image_id in {each[0] for each in changes}}
    return [
        ImageChange(fingerprints[image_id], title(reference, image_id), at, run)
        for image_id, reference, at, run in sorted(changes)
    ]


def _changes_by_id(session: Session) -> Iterator[tuple[str, str, str, str]]:
    state, selected = session.state, affected(session.host)[0]
    for name, reference in references_of(session.host).items():
        if (record := state.instances.get(name)) is None:
            continue
        pin, earlier = pin_of(state, name), [each for each in record.history if each.image_id]
        if others := [each for each in earlier if each.image_id != record.image_id]:
            yield (pin and pin.left) or record.image_id, record.image, others[-1].replaced, others[-1].run
        # After a deploy that was undone, the latest rollout is that one, and not the good one before it.
        wanted = session.engine.image(reference) if reference != record.image else None
        wanted_id = wanted.id if wanted else state.requested_images.get(reference, "")
        if wanted_id not in ("", record.image_id, *(each.image_id for each in earlier)) and name in selected:
            yield wanted_id, reference, _PENDING, ""
    if attempt := state.features.images.last_update:
        yield from ((image_id, "", attempt.at, attempt.run) for image_id in attempt.image_ids)


def latest_rollout(changes: Sequence[ImageChange]) -> dict[str, str]:
    """The titles, by fingerprint, of the newest change's image and of those that came along with it in any run."""
    latest = max((each.at for each in changes), default="")
    found = {each.fingerprint for each in changes if each.at == latest}
    runs = {each.run for each in changes if each.fingerprint in found} - {""}
    members = (each for each in changes if each.fingerprint in found or each.run in runs)
    # The longest title is one that has a reference.
    return {each.fingerprint: each.title for each in sorted(members, key=lambda each: len(each.title))}
