"""Compare a live container with its wish, and decide whether the differences justify an interruption."""

from __future__ import annotations

from dataclasses import dataclass, replace

from .._base.errors import Fault
from .._docker.run_options import extras_of
from .._docker.spec import PREFIX_LABEL, RESTART_POLICY, Container
from .._files.claims import fingerprint
from .._state.records import InstanceRecord
from .model import CREATE, RECREATE, REPAIR, SKIPPED, STALE, START, UNCHANGED, ContainerStep, DesiredContainer, Plan

_SHOWN_WITH_VALUES = ("ports", "stop_timeout")
_TITLES = {
    "env:RVC_OVERRIDES": "overrides",
    "env:EXTRA_MCP_SERVERS": "servers",
    "env:ROBOT_HOST": "robot",
    "env:ROBOT_ID": "robot_id",
    "env:ROBOT_PROFILE": "profile",
    "label:brain.robot": "robot",
    "label:brain.robot_id": "robot_id",
    "label:brain.memory_scope": "memory setting",
    "init": "init process",
    "logging": "log limits",
}

_TOKENS = frozenset({"env:MEMORY_AUTH_TOKEN", "env:MEMORY_TOKEN", "env:MEMORY_ROBOT_TOKENS"})


@dataclass(frozen=True)
class Difference:
    aspect: str
    cause: str
    # Whether the inventory asked for it, as opposed to something that changed elsewhere.
    asked: bool
    # The fingerprint of the wanted value, which an adoption's baseline holds.
    mark: str


def differences(plan: Plan, name: str, desired: DesiredContainer, live: Container) -> list[Difference]:
    record, secret = plan.record_of(name), plan.observed.state.secret
    image = plan.observed.fleet.images.get(live.image_id)
    found = live.spec.aspects
    # The image's own variables merge into the container's. With the image gone, only those that we set can be judged.
    defaults = {f"env:{key}": value for key, value in (image.env if image else live.spec.env).items()}
    if image is None:
        defaults = {aspect: value for aspect, value in defaults.items() if aspect not in record.declared}
    wanted = {**defaults, **desired.spec.aspects}
    result = []
    for aspect in sorted(aspect for aspect in wanted.keys() | found.keys() if wanted.get(aspect) != found.get(aspect)):
        is_wished = aspect in desired.spec.aspects and aspect not in desired.external_aspects
        asked = is_wished or aspect in record.declared or aspect in desired.reselected
        mark = fingerprint(secret, repr(wanted.get(aspect)))
        cause = _describe(aspect, desired, found.get(aspect), wanted.get(aspect))
        result.append(Difference(aspect, cause, asked and record.baseline.get(aspect) != mark, mark))
    return [*_image_difference(plan, name, desired, live), *result]


def _describe(aspect: str, desired: DesiredContainer, found: str | None, wanted: str | None) -> str:
    if aspect.startswith("env:") and not found and not wanted:
        return "blank variables"
    if aspect in _SHOWN_WITH_VALUES:
        return f"{aspect} {found or 'none'} -> {wanted}"
    title = desired.titles.get(aspect) or _TITLES.get(aspect) or aspect.removeprefix("env:").replace(":", " ", 1)
    return f"{title} {'added' if found is None else 'removed' if wanted is None else 'changed'}"


def target_image(plan: Plan, name: str, desired: DesiredContainer) -> str | None:
    """The id of the image that a new container would get. None while a pull or build is pending."""
    if name in plan.request.images:
        return plan.request.images[name]
    image = plan.observed.fleet.images.get(desired.spec.image)
    return image.id if image and desired.spec.image not in plan.request.pending_images else None


def same_content(plan: Plan, one: str | None, other: str) -> bool:
    first, second = (plan.observed.fleet.images.get(image_id or "") for image_id in (one, other))
    return one == other or (first is not None and second is not None and first.content == second.content)


def _image_difference(plan: Plan, name: str, desired: DesiredContainer, live: Container) -> list[Difference]:
    target, reference = target_image(plan, name, desired), desired.spec.image
    if same_content(plan, target, live.image_id):
        return []
    before = plan.record_of(name).image or live.spec.image
    mark = fingerprint(plan.observed.state.secret, reference)
    if _tagged(before) != _tagged(reference) and plan.record_of(name).baseline.get("image") != mark:
        return [Difference("image", f"image {before} -> {reference}", True, mark)]
    requested = plan.observed.state.requested_images.get(reference)
    pending = plan.request.pending_images - plan.request.unasked_images
    built_on_request = reference in pending or (requested is not None and requested == target)
    return [Difference("image", f"image {reference} changed", built_on_request or name in plan.request.images, mark)]


def _tagged(reference: str) -> str:
    return reference if ":" in reference.rpartition("/")[2] else f"{reference}:latest"


def is_free_to_change(plan: Plan, name: str, held: bool) -> bool:
    return plan.host.selects(name) and (not held or name in plan.host.only or plan.request.emergency)


def is_managed(plan: Plan, name: str, live: Container) -> bool:
    return PREFIX_LABEL in live.spec.labels or plan.record_of(name).adopted == live.id


def decide(plan: Plan, name: str, desired: DesiredContainer, *, held: bool = False) -> ContainerStep:
    """The step for a container that should exist."""
    live, request = plan.observed.fleet.containers.get(name), plan.request
    selected = plan.host.selects(name)
    if live is None:
        return (
            swap_step(plan, name, desired, ["new"]) if selected else ContainerStep(name, SKIPPED, ["not created yet"])
        )
    if not is_managed(plan, name, live):
        return _leave_unadopted(plan, name, desired, live)
    drift = differences(plan, name, desired, live)
    causes = list(dict.fromkeys(difference.cause for difference in drift))
    forced = [request.restart[name]] if name in request.restart else []
    forced += ["credential changed"] if name in request.pending_identities else []
    # A stopped container has no mission to lose, but a new token would cost the running ones theirs.
    idle = not live.is_up and _TOKENS.isdisjoint(difference.aspect for difference in drift)
    takes_all = name in plan.host.only or name in request.refresh or idle
    wanted = bool(forced) or any(takes_all or difference.asked for difference in drift)
    if wanted and is_free_to_change(plan, name, held):
        return swap_step(plan, name, desired, causes + forced)
    step = ContainerStep(name, UNCHANGED, [], live, desired, _kept_record(plan, name, desired, live, drift))
    if drift or forced:
        waiting = "outside brain_only" if not selected else "held" if held else "not named"
        step.action, step.causes = STALE, [*causes, *forced, f"({waiting})"]
    if selected and not live.is_up:
        step.action, step.causes = START, ["restarting in a loop" if live.status == "restarting" else "stopped"]
    elif selected and live.restart_policy != RESTART_POLICY:
        step.action, step.causes = REPAIR, [f"restart policy {live.restart_policy} -> {RESTART_POLICY}", *step.causes]
    return step


def _leave_unadopted(plan: Plan, name: str, desired: DesiredContainer, live: Container) -> ContainerStep:
    problem = f"{live.name} was started by another tool and may have settings that this run lacks; run adopt first"
    if plan.host.selects(name):
        plan.refuse(Fault(name, "", problem))
    return ContainerStep(name, SKIPPED, ["not adopted"], live, desired)


def swap_step(plan: Plan, name: str, desired: DesiredContainer, causes: list[str]) -> ContainerStep:
    live, before = plan.observed.fleet.containers.get(name), plan.record_of(name)
    if live and (extras := extras_of(live, plan.observed.fleet.images.get(live.image_id))):
        plan.warnings.add(name, f"its new container goes without {', '.join(extras)}, which no setting describes")
    target = target_image(plan, name, desired)
    record = replace(
        before,
        port=desired.spec.ports[0].port,
        address=desired.address,
        image=desired.spec.image,
        image_id=target or "",
        declared=sorted(desired.spec.aspects.keys() - desired.external_aspects),
        adopted="",
        baseline={},
    )
    new_image = not same_content(plan, target, live.image_id if live else before.image_id)
    return ContainerStep(name, RECREATE if live else CREATE, causes, live, desired, record, new_image=new_image)


def _kept_record(
    plan: Plan, name: str, desired: DesiredContainer, live: Container, drift: list[Difference]
) -> InstanceRecord:
    """The record of a container that stays: what matches its wish now counts as having come from there."""
    before, differing = plan.record_of(name), {difference.aspect for difference in drift}
    declared = (desired.spec.aspects.keys() - desired.external_aspects - differing) | (differing & set(before.declared))
    return replace(
        before,
        port=before.port if "ports" in differing and before.port else desired.spec.ports[0].port,
        address=before.address or desired.address,
        image=(before.image or live.spec.image) if "image" in differing else desired.spec.image,
        image_id=live.image_id,
        declared=sorted(declared),
    )
