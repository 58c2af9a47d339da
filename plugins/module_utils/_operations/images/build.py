"""Build what is checked out, and move the tags. No container changes."""

from __future__ import annotations

from collections.abc import Collection

from ..._base.errors import Fault, Refused
from ..._deploy.recovery import clear_leftovers
from ..._plan.images import BuildReason, images_to_build
from ..._session.session import Session
from ..._settings.contract import MEMORY
from ..._settings.sources import BRAIN, USUAL
from ..._state.pins import drop_pins
from .clones import ImageReport
from .resolver import Candidate, ImageResolver


def build(
    session: Session,
    targets: Collection[str] = (BRAIN, MEMORY),
    *,
    force: bool = False,
    only_lacking: bool = False,
    builds: bool = True,
) -> ImageReport:
    """`only_lacking` is for `site`: it leaves alone each image that is there and whose declaration is as it was."""
    resolver = ImageResolver(session, builds=builds, force=force)
    to_build = images_to_build(session.host, session.state, set(filter(session.engine.image, resolver.targets)))
    wanted = to_build.keys() & targets if only_lacking else targets
    chosen = [reference for reference, target in resolver.targets.items() if target in wanted]
    if not chosen and not only_lacking:
        expected = " or ".join(str(session.layout.src / USUAL[target].repositories[0]) for target in targets)
        problem = f"there is nothing to build; name the repositories in brain_sources, or clone {expected}"
        raise Refused([Fault("", "", problem)])
    clear_leftovers(session)
    for candidate in resolver.candidates(chosen, pull=False):
        asked = to_build.get(resolver.targets[candidate.reference]) is BuildReason.REDECLARED
        if reason := _reason_to_withhold(resolver, candidate, asked=asked):
            resolver.report.warnings.append(
                f"{candidate.reference} stays as it is, since its sources give an image that {reason}; "
                "fix them, or name a brain in an update to try it again"
            )
        else:
            if asked and not session.request.check:
                _roll_out_with_site(session, candidate)
            resolver.promote(candidate)
        resolver.record_declaration(candidate.reference)
    return resolver.finish()


def _reason_to_withhold(resolver: ImageResolver, candidate: Candidate, *, asked: bool) -> str:
    """Why the tag must not move to this image, in words that complete "an image that ..."."""
    if not (candidate.tagged and candidate.image and candidate.is_new) or resolver.force:
        return ""
    if resolver.is_rolled_back_from(candidate):
        return "a brain was rolled back from"
    failed = resolver.session.state.features.images.unproven.get(candidate.reference) == candidate.image.id
    return "an update failed with" if failed and not asked else ""


def _roll_out_with_site(session: Session, candidate: Candidate) -> None:
    """The inventory chose this image, so `site` gives it to every brain, the rolled-back ones too."""
    if (image := candidate.image) is None:
        return
    reference, records = candidate.reference, session.state.features.images
    drop_pins(
        session.state, lambda _, pin: pin.reference == reference and (candidate.is_new or pin.image_id == image.id)
    )
    records.deferred = {name: each for name, each in records.deferred.items() if each.reference != reference}
    if candidate.is_new:
        session.state.requested_images[candidate.reference] = image.id
    # Before the tag moves, or a run that is cut short would leave the brains merely stale.
    session.save()
