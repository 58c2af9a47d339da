"""Pull, build, and take brains to the new images. A tag moves only once its image has passed the gate."""

from __future__ import annotations

from dataclasses import replace
from itertools import chain

from ..._base.clock import now
from ..._base.errors import BrainError
from ..._deploy.converge import converge_in, refuse_before_recovery
from ..._deploy.recovery import clear_leftovers, recover
from ..._docker import images
from ..._plan.images import affected, memory_may_follow, references_of
from ..._session.report import DEFERRED, DONE, NOT_BEGUN, Report
from ..._session.session import Session
from ..._settings.contract import MEMORY
from ..._state.images import DeferredImage, Pin, UpdateAttempt
from ..._state.pins import drop_pins, expect_pins, pins_in_force
from .clones import ImageReport
from .resolver import Candidate, ImageResolver, revert_tag


def update(
    session: Session, *, pull: bool = True, force: bool = False, builds: bool = True, with_memory: bool = False
) -> ImageReport:
    """Without `pull` it asks for nothing newer, and ships what is checked out or tagged.

    `with_memory` also takes a memory that was not named, if a named brain uses it and it is down or has a new image.
    """
    resolver, host, request = ImageResolver(session, builds=builds, force=force), session.host, session.request
    references, (selected, _) = references_of(host), affected(host)
    if memory_follows := with_memory and memory_may_follow(host):
        selected.append(MEMORY)
    wanted = dict.fromkeys([*(references[name] for name in selected), *(resolver.targets if resolver.pushes else ())])
    if not wanted:
        resolver.report.notes.append("No brain of this host is selected.")
        return resolver.report
    # A fault in the settings must come before any checkout moves.
    session.retarget(host, replace(request, pending_images=frozenset(wanted)))
    refuse_before_recovery(session)
    session.retarget(host, request)
    clear_leftovers(session)
    candidates = {each.reference: each for each in resolver.candidates(wanted, pull=pull, ask_registry=pull)}
    recover(session)

    staying = _stay_rolled_back(session, candidates, selected)
    new_images = {
        name: candidates[each] for name, each in references.items() if each in candidates and name not in staying
    }
    if memory_follows and _memory_needs_work(session, new_images.get(MEMORY)):
        host, request = replace(host, only=(*host.only, MEMORY)), replace(request, user_only=host.only)
    targets = {name: candidate.image.id for name, candidate in new_images.items() if candidate.image}
    if not request.check:
        _record_attempt(session, {name: each for name, each in new_images.items() if name in selected})
    deploy = replace(
        request,
        # Memory takes its image, which `images` asks for, and no other change from elsewhere.
        refresh=frozenset(selected) - staying - {MEMORY},
        images=targets,
        pending_images=frozenset(each for each, candidate in candidates.items() if not candidate.image),
    )
    session.retarget(host, deploy)
    report = converge_images(session)
    resolver.report.absorb(report)
    if not request.check:
        remember_deferred(session, report, targets)
    for candidate in candidates.values():
        names = [name for name, each in new_images.items() if each is candidate and name in selected]
        _tag_if_passed(resolver, candidate, names, report)
    return resolver.finish()


def converge_images(session: Session) -> Report:
    """Raises `BrainError` where `site` would first run another role, so that no tag or pin is moved."""
    report = converge_in(session)
    if report.missing_prerequisites and not report.check:
        raise BrainError(f"run site first: {'; '.join(chain(*report.missing_prerequisites.values()))}")
    return report


def _memory_needs_work(session: Session, candidate: Candidate | None) -> bool:
    live = session.engine.inspect(session.layout.container(MEMORY))
    if live is None or not live.is_up:
        return True
    return candidate is not None and not images.same_content(candidate.image, session.engine.image(live.image_id))


def _stay_rolled_back(session: Session, candidates: dict[str, Candidate], selected: list[str]) -> set[str]:
    """A rolled-back brain moves on to a newer image. Only its name brings back the one that it left."""
    staying = set()
    for name, pin in pins_in_force(session.state).items():
        image = candidates[pin.reference].image if pin.reference in candidates else None
        if pin.left and (name not in selected or (image and image.id == pin.left and name not in session.host.only)):
            staying.add(name)
    return staying


def _record_attempt(session: Session, new_images: dict[str, Candidate]) -> None:
    """If the update stops part way, the brains that it reached keep the new image, and the tag the old one."""
    state, coming, introduced = session.state, {}, set()
    for name, candidate in new_images.items():
        state.features.images.deferred.pop(name, None)
        if (image := candidate.image) is None:
            continue
        if candidate.is_new:
            coming[name] = Pin(candidate.reference, image.id, ahead_of=candidate.tagged_id)
            state.features.images.unproven[candidate.reference] = image.id
        if name in state.instances and state.instances[name].image_id != image.id:
            introduced.add(image.id)
    for image_id in {pin.image_id for pin in coming.values()}:
        images.keep(session.engine, session.host.prefix, image_id)
    if introduced:
        state.features.images.last_update = UpdateAttempt(now(), session.request.run, sorted(introduced))
    expect_pins(state, coming)
    session.save()


def remember_deferred(session: Session, report: Report, targets: dict[str, str]) -> None:
    """Have the next run give each deferred brain its image from `targets`, even if that run is `site`."""
    references, state = references_of(session.host), session.state
    for row in report.rows:
        record, target = state.instances.get(row.name), targets.get(row.name)
        if row.result == DEFERRED and record and target and target != record.image_id:
            state.features.images.deferred[row.name] = DeferredImage(references[row.name], target, record.image_id)
    session.save()


def _tag_if_passed(resolver: ImageResolver, candidate: Candidate, names: list[str], report: Report) -> None:
    session, reference, notes = resolver.session, candidate.reference, resolver.report.notes
    tagged = session.engine.image(reference)
    if candidate.tagged and tagged and tagged.id != candidate.tagged_id:
        # The lock is released while a run waits for a mission.
        notes.append(f"{reference} stays as it is, since another run has moved it meanwhile.")
        return
    results = {row.name: row.result for row in report.rows if row.name in names}
    results.update(dict.fromkeys(session.blocked.keys() & names, NOT_BEGUN))
    failed = [name for name, result in results.items() if result not in ("", DONE, DEFERRED, NOT_BEGUN)]
    has_passed = any(result in ("", DONE) for result in results.values())
    if failed or NOT_BEGUN in results.values():
        _withhold_tag(resolver, candidate, failed)
    elif results and not has_passed:
        # Every brain was deferred, so the image has neither passed nor failed.
        session.state.features.images.unproven.pop(reference, None)
        _withhold_tag(resolver, candidate, [])
    elif not names and resolver.is_rolled_back_from(candidate):
        notes.append(f"{reference} stays as it is: there is nothing newer than what was rolled back.")
    else:
        resolver.promote(candidate)
        resolver.record_declaration(reference)
        drop_pins(session.state, lambda name, _: name in names and results.get(name) != DEFERRED)


def _withhold_tag(resolver: ImageResolver, candidate: Candidate, failed: list[str]) -> None:
    session, reference, image = resolver.session, candidate.reference, candidate.image
    records = session.state.features.images
    if failed and image:
        # A brain that was busy must not be given an image that has failed since.
        records.deferred = {name: each for name, each in records.deferred.items() if each.image_id != image.id}
    if candidate.is_new:
        resolver.report.notes.append(f"{reference} was not moved, so no other brain gets the new image.")
        return
    # The tag had been moved beforehand, by a build or a pull.
    before = (session.state.instances.get(name) for name in failed)
    good = next((record.image_id for record in before if record and record.image == reference), "")
    if image and good and revert_tag(session, resolver.report, reference, image.id, good):
        resolver.report.images[reference] = good
