"""The planner's view of images: who uses which, which `brain_sources` has yet to build, and which brains are pinned."""

from __future__ import annotations

import hashlib
from dataclasses import replace
from enum import Enum

from .._settings.contract import MEMORY
from .._settings.host import Host
from .._settings.sources import BRAIN, USUAL, Repository, Sources
from .._state.pins import deferred_images, pins_in_force
from .._state.records import State
from .model import Plan

# Hosts have stored fingerprints of the usual recipe with these. A change of ours to that recipe must restart no brain.
_FIRST_USUAL_FILES = ("brain-host/*entrypoint*", "brain-host/.dockerignore")


class BuildReason(Enum):
    """Why `site` builds an image. The value completes a sentence that starts with the image's name."""

    MISSING = "is not on this host"
    NEWLY_DECLARED = "has not been built from brain_sources"
    REDECLARED = "has other brain_sources"


def references_of(host: Host) -> dict[str, str]:
    """The image reference of each brain, and of memory if a brain uses it or the run names it."""
    references = {instance.name: host.image_of(instance) for instance in host.present}
    if MEMORY in host.only or any(instance.memory != "none" for instance in host.present):
        references[MEMORY] = host.memory.image
    return references


def affected(host: Host) -> tuple[list[str], dict[str, str]]:
    """The names that an update takes, and why it leaves each of the others."""
    held = {instance.name for instance in host.present if host.holds(instance)}
    names = references_of(host)
    left = {
        name: "held" if host.selects(name) else "not named" for name in names if name in held or not host.selects(name)
    }
    return [name for name in names if name not in left], left


def memory_may_follow(host: Host) -> bool:
    """Whether the run leaves memory out, but names a brain that uses it."""
    return not host.selects(MEMORY) and any(each.memory != "none" and host.selects(each.name) for each in host.present)


def reference_of(host: Host, target: str) -> str:
    return host.image if target == BRAIN else host.memory.image


def declaration(host: Host, sources: Sources, target: str) -> str:
    """A fingerprint of what the inventory asks of one image."""
    recipe = sources.recipes[target]
    if recipe is USUAL[BRAIN]:
        recipe = replace(recipe, files=_FIRST_USUAL_FILES)
    repositories = (sources.repositories.get(name, Repository()) for name in recipe.repositories)
    asked = [
        {key: value for key, value in vars(recipe).items() if value},
        [(r.url.url, r.ref, r.path) for r in repositories],
    ]
    return hashlib.sha256(repr([reference_of(host, target), asked]).encode()).hexdigest()[:16]


def images_to_build(host: Host, state: State, present: set[str]) -> dict[str, BuildReason]:
    """The targets that `site` has to build, with the reason. It runs no git, so a run with nothing to do stays fast."""
    found, supplied, used = {}, state.features.images.supplied, set(references_of(host).values())
    for target in host.sources.recipes if host.sources else ():
        reference = reference_of(host, target)
        if host.sources is None or not (reference in used or host.sources.builder):
            continue
        if supplied.get(target) not in (None, declaration(host, host.sources, target)):
            found[target] = BuildReason.REDECLARED
        elif reference not in present:
            found[target] = BuildReason.MISSING
        elif target not in supplied:
            found[target] = BuildReason.NEWLY_DECLARED
    return found


def plan_images(plan: Plan) -> None:
    """Add pending, pinned and deferred images to the plan's request. Call it before any step is decided."""
    if plan.host.sources and plan.request.command == "site":
        _plan_builds(plan)
    request, images, references = plan.request, plan.observed.fleet.images, references_of(plan.host)
    pinned, rebuilt = {}, request.pending_images - request.unasked_images
    for name, pin in pins_in_force(plan.observed.state).items():
        tagged = images.get(pin.reference)
        overtaken = pin.reference in rebuilt or (not pin.left and tagged and tagged.id != pin.ahead_of)
        if references.get(name) == pin.reference and images.get(pin.image_id) and not overtaken:
            pinned[name] = pin.image_id
            if name not in request.images:
                plan.notes.add(name, f"{pin.why}; it keeps that image until the next update.")
    for name, deferred in deferred_images(plan.observed.state).items():
        is_wanted = references.get(name) == deferred.reference and deferred.reference not in rebuilt
        if is_wanted and images.get(deferred.image_id):
            pinned[name] = deferred.image_id
    plan.request = replace(request, images={**pinned, **request.images})


def _plan_builds(plan: Plan) -> None:
    host, request, fleet = plan.host, plan.request, plan.observed.fleet
    # An image that no brain here uses was not looked for, as on a builder that only builds.
    present = {reference for reference in (host.image, host.memory.image) if fleet.images.get(reference, True)}
    reasons = {
        reference_of(host, target): why for target, why in images_to_build(host, plan.observed.state, present).items()
    }
    if unbuilt := [f"{each} {why.value}" for each, why in reasons.items() if each not in request.pending_images]:
        plan.missing_prerequisites["image"] = unbuilt
        if not plan.observed.has_git():
            plan.missing_prerequisites["host"] = ["git is missing"]
    plan.request = replace(
        request,
        pending_images=request.pending_images | (reasons.keys() - present),
        # Only a change to brain_sources is a reason to end a mission.
        unasked_images=frozenset(each for each, why in reasons.items() if why is not BuildReason.REDECLARED),
    )
