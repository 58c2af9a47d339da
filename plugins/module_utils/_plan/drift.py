"""List how a running container differs from the desired one, and decide whether that justifies a restart."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from .._base.errors import Fault
from .._docker.run_options import extras_of
from .._docker.spec import (
    CUSTOMER_LABEL,
    CUSTOMER_NETWORK,
    PREFIX_LABEL,
    RESTART_POLICY,
    Confinement,
    Container,
    Image,
    Spec,
)
from .._files.claims import fingerprint
from .._state.records import InstanceRecord
from . import model
from .identities import restart_causes
from .model import CREATE, RECREATE, REPAIR, SKIPPED, STALE, START, UNCHANGED, ContainerStep, DesiredContainer, Plan
from .model import Difference as Difference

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
    f"label:{CUSTOMER_LABEL}": "customer",
    "init": "init process",
    "logging": "log limits",
}
# The engine's own configuration, `docker update` or a new default of ours can change these behind the inventory's back.
_UNASKED_BY_DEFAULT = frozenset({"limits", "logging", "init", "confinement"})
_MEMORY_TOKENS = frozenset({"env:MEMORY_AUTH_TOKEN", "env:MEMORY_TOKEN", "env:MEMORY_ROBOT_TOKENS"})


def compare(
    spec: Spec,
    live: Container,
    live_image: Image | None,
    *,
    titles: Mapping[str, str] | None = None,
    set_earlier: Collection[str] = (),
) -> list[Difference]:
    """How a live container differs from `spec`, the image aside. Brains, memory and companions all use this.

    `titles` has plainer words for some aspects. `set_earlier` names the aspects that the container is known to have
    been given, which matters only when its image is gone.
    """
    wanted, found = _expected_aspects(spec, live, live_image, set_earlier), dict(live.spec.aspects)
    # Someone may have connected it to a further network, which matters only for a customer's brain.
    if spec.networks[0] in live.spec.networks and spec.networks[0] != CUSTOMER_NETWORK:
        found["network"] = wanted["network"]
    if not spec.command:
        found.pop("command", None)
    if _has_logging(live.spec, spec):
        found["logging"] = wanted["logging"]
    return [
        Difference(
            aspect,
            _describe(aspect, titles or {}, found.get(aspect), wanted.get(aspect)),
            asked=aspect not in _UNASKED_BY_DEFAULT,
            isolation=aspect == "confinement",
        )
        for aspect in sorted(wanted.keys() | found.keys())
        if wanted.get(aspect) != found.get(aspect)
    ]


def _has_logging(live: Spec, wanted: Spec) -> bool:
    """The engine adds the `log-opts` of its own configuration to ours."""
    options: Mapping[str, str] = live.logging.get("Config") or {}
    return live.logging.get("Type") == wanted.logging["Type"] and options == {**options, **wanted.logging["Config"]}


def _expected_aspects(spec: Spec, live: Container, image: Image | None, set_earlier: Collection[str]) -> dict[str, str]:
    """The image's own variables merge into the container's. With the image gone, only ours can be judged."""
    if image:
        inherited = {f"env:{key}": value for key, value in image.env.items()}
    else:
        inherited = {f"env:{key}": value for key, value in live.spec.env.items() if f"env:{key}" not in set_earlier}
    return {**inherited, **spec.aspects}


def _describe(aspect: str, titles: Mapping[str, str], found: str | None, wanted: str | None) -> str:
    if aspect.startswith("env:") and not found and not wanted:
        return "blank variables"
    if aspect in _SHOWN_WITH_VALUES:
        return f"{aspect} {found or 'none'} -> {wanted}"
    title = titles.get(aspect) or _TITLES.get(aspect) or aspect.removeprefix("env:").replace(":", " ", 1)
    if found is None:
        return f"{title} added"
    return f"{title} removed" if wanted is None else f"{title} changed"


def image_difference(before: str, reference: str) -> Difference:
    """For a container that runs other content than `reference` has, and was created from the reference `before`."""
    if _tagged(before) == _tagged(reference):
        return Difference("image", f"image {reference} changed")
    return Difference("image", f"image {before} -> {reference}")


def causes_of(found: Iterable[Difference]) -> list[str]:
    """Each cause once, since several aspects may share one."""
    return list(dict.fromkeys(difference.cause for difference in found))


def differences(plan: Plan, name: str, desired: DesiredContainer, live: Container) -> list[Difference]:
    """How a brain or memory differs from the desired container, and whether the inventory asked for each difference."""
    record, image = plan.record_of(name), plan.observed.fleet.images.get(live.image_id)
    declared = (desired.spec.aspects.keys() - desired.external_aspects) | set(record.declared)
    found = _image_differences(plan, name, desired, live)
    for each in compare(desired.spec, live, image, titles=desired.titles, set_earlier=record.declared):
        if each.aspect == "limits" and "limits" not in desired.reselected and discarded_limit(desired.spec, live):
            continue
        wanted = _expected_aspects(desired.spec, live, image, record.declared).get(each.aspect)
        mark = fingerprint(plan.observed.state.secret, repr(wanted))
        asked = each.asked and each.aspect in declared and each.aspect not in desired.unasked
        asked = (asked or each.aspect in desired.reselected) and record.baseline.get(each.aspect) != mark
        found.append(
            replace(each, asked=asked, mark=mark, isolation=each.isolation or each.aspect in desired.isolating)
        )
    return found


def confine(plan: Plan, name: str, desired: DesiredContainer) -> None:
    """Give the container its confinement. Only one that brain_contract relaxes, or did relax, is asked for."""
    contract = plan.host.contract
    wanted = Confinement(contract.raw_sockets, contract.device_nodes, contract.new_privileges, contract.process_limit)
    if wanted == Confinement():
        desired.external_aspects.add("confinement")
    else:
        desired.spec = replace(desired.spec, confinement=wanted)
    if wanted != Confinement() or "confinement" in plan.record_of(name).declared:
        desired.reselected.add("confinement")


def discarded_limit(spec: Spec, live: Container) -> bool:
    """An engine whose kernel cannot limit memory drops that limit, which no `docker update` can do."""
    ours = PREFIX_LABEL in live.spec.labels
    return ours and spec.limits.memory > 0 and live.spec.limits == replace(spec.limits, memory=0)


def target_image(plan: Plan, name: str, desired: DesiredContainer) -> str | None:
    """The id of the image that a new container would get. None while a pull or build is pending."""
    if name in plan.request.images:
        return plan.request.images[name]
    image = plan.observed.fleet.images.get(desired.spec.image)
    return image.id if image and desired.spec.image not in plan.request.pending_images else None


def same_content(plan: Plan, one: str | None, other: str) -> bool:
    first, second = (plan.observed.fleet.images.get(image_id or "") for image_id in (one, other))
    return one == other or (first is not None and second is not None and first.content == second.content)


def _image_differences(plan: Plan, name: str, desired: DesiredContainer, live: Container) -> list[Difference]:
    target, reference = target_image(plan, name, desired), desired.spec.image
    if same_content(plan, target, live.image_id):
        return []
    before = plan.record_of(name).image or live.spec.image
    mark = fingerprint(plan.observed.state.secret, reference)
    if _tagged(before) != _tagged(reference) and plan.record_of(name).baseline.get("image") != mark:
        return [replace(image_difference(before, reference), mark=mark)]
    requested = plan.observed.state.requested_images.get(reference)
    pending = plan.request.pending_images - plan.request.unasked_images
    asked = reference in pending or (requested is not None and requested == target) or name in plan.request.images
    return [replace(image_difference(reference, reference), asked=asked, mark=mark)]


def _tagged(reference: str) -> str:
    return reference if ":" in reference.rpartition("/")[2] else f"{reference}:latest"


def is_free_to_change(plan: Plan, name: str, held: bool) -> bool:
    """Whether this run may stop the container. Naming it overrides a hold, and so does an emergency."""
    return plan.host.selects(name) and (not held or name in plan.host.only or plan.request.emergency)


def is_managed(plan: Plan, name: str, live: Container) -> bool:
    """Whether we created the container or adopted it."""
    return PREFIX_LABEL in live.spec.labels or plan.record_of(name).adopted == live.id


def decide(plan: Plan, name: str, desired: DesiredContainer, *, held: bool = False) -> ContainerStep:
    """The step for a container that should exist."""
    live, request = plan.observed.fleet.containers.get(name), plan.request
    selected = plan.host.selects(name)
    if live is None:
        return swap_step(plan, name, desired) if selected else ContainerStep(name, SKIPPED, ["not created yet"])
    if not is_managed(plan, name, live):
        return _leave_unadopted(plan, name, desired, live)
    drift = differences(plan, name, desired, live)
    forced = [request.restart[name]] if name in request.restart else []
    forced += restart_causes(plan, name, desired.spec, live)
    forced += ["its network was removed"] if name in plan.observed.fleet.without_network else []
    # A stopped container has no mission to lose, but a new token would cost the running ones theirs.
    stopped = not live.is_up and _MEMORY_TOKENS.isdisjoint(difference.aspect for difference in drift)
    any_difference_counts = name in plan.host.only or name in request.refresh or stopped
    wanted = bool(forced) or any(any_difference_counts or difference.asked for difference in drift)
    if wanted and is_free_to_change(plan, name, held):
        return swap_step(plan, name, desired, forced)
    step = ContainerStep(name, UNCHANGED, [], live, desired, _kept_record(plan, name, desired, live, drift))
    step.differences = drift
    if drift or forced:
        leave_stale(plan, step, [*causes_of(drift), *forced], held=held)
    if selected and not live.is_up:
        step.action, step.causes = START, ["restarting in a loop" if live.status == "restarting" else "stopped"]
    elif selected and live.restart_policy != RESTART_POLICY:
        step.action, step.causes = REPAIR, [f"restart policy {live.restart_policy} -> {RESTART_POLICY}", *step.causes]
    return step


def leave_stale(plan: Plan, step: ContainerStep, causes: list[str], *, held: bool) -> None:
    """Mark a step as one that leaves its container running as it is, and say why."""
    only = plan.request.named(plan.host)
    if only and step.name not in only:
        shown = plan.request.phrase(model.NOT_SELECTED, model.NOT_NAMED)
    else:
        shown = model.HELD if held and not only else model.NOT_NAMED
    step.action, step.causes = STALE, [*causes, f"({shown})"]


def _leave_unadopted(plan: Plan, name: str, desired: DesiredContainer, live: Container) -> ContainerStep:
    problem = f"{live.name} was started by another tool and may have settings that this run lacks; run adopt first"
    if plan.host.selects(name):
        plan.refuse(Fault(name, "", problem))
    return ContainerStep(name, SKIPPED, ["not adopted"], live, desired)


def swap_step(plan: Plan, name: str, desired: DesiredContainer, reasons: Iterable[str] = ()) -> ContainerStep:
    """The step that creates or recreates a container. `reasons` are its causes besides its differences."""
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
        lessons={**before.lessons, **_lessons_of(desired.spec)},
    )
    new_image = not same_content(plan, target, live.image_id if live else before.image_id)
    if live is None:
        return ContainerStep(name, CREATE, ["new"], None, desired, record, new_image=new_image)
    drift = differences(plan, name, desired, live)
    # A rollback names the image in its own reason, and the tag itself has not changed.
    names_image = name in plan.request.images and name in plan.request.restart
    same_tag = _tagged(before.image or live.spec.image) == _tagged(desired.spec.image)
    shown = [each for each in drift if not (each.aspect == "image" and names_image and same_tag)]
    causes = [*causes_of(shown), *reasons]
    return ContainerStep(name, RECREATE, causes, live, desired, record, new_image=new_image, differences=drift)


def _kept_record(
    plan: Plan, name: str, desired: DesiredContainer, live: Container, drift: list[Difference]
) -> InstanceRecord:
    """The record of a container that stays: an aspect that matches the inventory now counts as declared by it."""
    before, differing = plan.record_of(name), {difference.aspect for difference in drift}
    declared = (desired.spec.aspects.keys() - desired.external_aspects - differing) | (differing & set(before.declared))
    return replace(
        before,
        port=before.port if "ports" in differing and before.port else desired.spec.ports[0].port,
        address=before.address or desired.address,
        image=(before.image or live.spec.image) if "image" in differing else desired.spec.image,
        image_id=live.image_id,
        declared=sorted(declared),
        lessons={**before.lessons, **_lessons_of(live.spec)},
    )


def _lessons_of(spec: Spec) -> dict[str, str]:
    robot_id = spec.env.get("ROBOT_ID") if spec.env.get("MEMORY_URL") else None
    return {robot_id: spec.labels.get(CUSTOMER_LABEL, "")} if robot_id else {}
