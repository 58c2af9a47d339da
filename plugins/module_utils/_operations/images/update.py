"""Pull, build, and take brains to the new images. A tag moves only once its image has passed the gate."""

from __future__ import annotations

from dataclasses import replace

from ..._deploy.converge import converge_in, plan_for
from ..._deploy.recovery import recover
from ..._docker import images
from ..._plan.images import affected, references_of
from ..._session.report import DONE, NOT_BEGUN, Report
from ..._session.session import Session
from ..._settings.contract import MEMORY
from ..._state.images import Pin
from ..._state.pins import pins_in_force, set_pins
from .clones import ImageReport
from .resolver import Candidate, ImageResolver, revert_tag


def update(session: Session, *, pull: bool = True, force: bool = False, builds: bool = True) -> ImageReport:
    """Without `pull` it asks for nothing newer, and ships what is checked out or tagged."""
    recover(session)
    resolver, host, request = ImageResolver(session, builds=builds, force=force), session.host, session.request
    references, (selected, _) = references_of(host), affected(host)
    wanted = dict.fromkeys([*(references[name] for name in selected), *(resolver.targets if resolver.pushes else ())])
    if not wanted:
        resolver.report.notes.append("No brain of this host is selected.")
        return resolver.report
    # A fault in the settings must come before any checkout moves.
    session.retarget(host, replace(request, pending_images=frozenset(wanted)))
    plan_for(session)
    session.retarget(host, request)

    candidates = {each.reference: each for each in resolver.candidates(wanted, pull=pull, ask_registry=pull)}
    staying = _stay_rolled_back(session, candidates, selected)
    new_images = {
        name: candidates[each] for name, each in references.items() if each in candidates and name not in staying
    }
    if not request.check:
        _pin_ahead(session, new_images)
    deploy = replace(
        request,
        # Memory takes its image, which `images` asks for, and no other change from elsewhere.
        refresh=frozenset(selected) - staying - {MEMORY},
        images={name: candidate.image.id for name, candidate in new_images.items() if candidate.image},
        pending_images=frozenset(each for each, candidate in candidates.items() if not candidate.image),
    )
    session.retarget(host, deploy)
    report = converge_in(session)
    resolver.report.absorb(report)
    for candidate in candidates.values():
        names = [name for name, each in new_images.items() if each is candidate and name in selected]
        _tag_if_passed(resolver, candidate, names, report)
    return resolver.finish()


def _stay_rolled_back(session: Session, candidates: dict[str, Candidate], selected: list[str]) -> set[str]:
    """A rolled-back brain moves on to a newer image. Only its name brings back the one that it left."""
    staying = set()
    for name, pin in pins_in_force(session.state).items():
        image = candidates[pin.reference].image if pin.reference in candidates else None
        if pin.left and (name not in selected or (image and image.id == pin.left and name not in session.host.only)):
            staying.add(name)
    return staying


def _pin_ahead(session: Session, new_images: dict[str, Candidate]) -> None:
    """If the update stops part way, the brains that it reached keep the new image, and the tag the old one."""
    coming = {}
    for name, candidate in new_images.items():
        if candidate.is_new and candidate.image:
            coming[name] = Pin(candidate.reference, candidate.image.id, ahead_of=candidate.tagged_id)
            session.state.features.images.unproven[candidate.reference] = candidate.image.id
    for image_id in {pin.image_id for pin in coming.values()}:
        images.keep(session.engine, session.host.prefix, image_id)
    set_pins(session.state, pins_in_force(session.state), coming)
    session.save()


def _tag_if_passed(resolver: ImageResolver, candidate: Candidate, names: list[str], report: Report) -> None:
    session, reference = resolver.session, candidate.reference
    results = {row.name: row.result for row in report.rows if row.name in names}
    if unfinished := [name for name, result in results.items() if result not in ("", DONE)]:
        _withhold_tag(resolver, candidate, [name for name in unfinished if results[name] != NOT_BEGUN])
        return
    if not names and resolver.is_rolled_back_from(candidate):
        resolver.report.notes.append(f"{reference} stays as it is: there is nothing newer than what was rolled back.")
        return
    resolver.promote(candidate)
    resolver.record_declaration(reference)
    pins = pins_in_force(session.state)
    set_pins(session.state, {name: pin for name, pin in pins.items() if name not in names})


def _withhold_tag(resolver: ImageResolver, candidate: Candidate, failed: list[str]) -> None:
    session, reference, image = resolver.session, candidate.reference, candidate.image
    if candidate.is_new:
        resolver.report.notes.append(f"{reference} was not moved, so no other brain gets the new image.")
        return
    # The tag had been moved beforehand, by a build or a pull.
    records = (session.state.instances.get(name) for name in failed)
    good = next((record.image_id for record in records if record and record.image == reference), "")
    if image and good and revert_tag(session, reference, image.id, good):
        resolver.report.images[reference] = good
        resolver.report.changes[f"tag {reference}"] = [f"back to {images.short(good)}"]
