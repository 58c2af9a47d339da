"""Plan the memory container, and keep a change to it from cutting off a brain."""

from __future__ import annotations

from .._base.errors import Fault
from .._docker.spec import PREFIX_LABEL, WILDCARDS, Binding, Spec
from .._files.claims import fingerprint
from .._settings.contract import MEMORY, MEMORY_PORT
from .._settings.environment import (
    GENERATED_TOKENS,
    HOST_ONLY_KEYS,
    MEMORY_KEYS,
    all_robot_tokens,
    token_map,
    tokens_in,
)
from .._settings.instance import Mount
from .brain_spec import extra_mounts
from .drift import confine, decide, is_free_to_change, is_managed, swap_step
from .env_files import EnvDraft, close_draft, open_draft
from .model import RECREATE, REMOVE, SKIPPED, START, SWAPS, UNCHANGED, ContainerStep, DesiredContainer, Plan

_OPEN_WARNING = "is open to anyone who can reach it; set brain_memory.auth: token, or supply MEMORY_TOKEN"
_STILL_OPEN_WARNING = "is open to anyone who can reach it until it is recreated with its token, along with its brains"
_RELAUNCH_NOTE = "Memory's tokens change: update MEMORY_TOKEN in each affected robot's r1.env, and relaunch its stack."


def accepted_tokens(memory: Spec) -> set[str]:
    """The bearer tokens that a memory container accepts. Empty if it needs none."""
    return {memory.env.get("MEMORY_TOKEN", ""), *all_robot_tokens(memory.env).values()} - {""}


def uses_memory(brain: Spec | None) -> bool:
    return brain is not None and bool(brain.env.get("MEMORY_URL"))


class MemoryAuth:
    """Which brains a memory container lets in."""

    def __init__(self, memory: Spec | None) -> None:
        self._tokens = accepted_tokens(memory) if memory else set()
        self._url_endings = tuple(f":{binding.port}/sse" for binding in memory.ports) if memory else ()

    def refuses(self, brain: Spec | None) -> bool:
        if brain is None or not uses_memory(brain):
            return False
        wrong_token = bool(self._tokens) and brain.env.get("MEMORY_AUTH_TOKEN") not in self._tokens
        return wrong_token or not brain.env["MEMORY_URL"].endswith(self._url_endings)


def desired_memory(plan: Plan, shared: EnvDraft) -> DesiredContainer:
    settings, contract = plan.host.memory, plan.host.contract
    # Brains come in through the bridge gateway, which a port on loopback alone would refuse.
    addresses = ["127.0.0.1", plan.observed.fleet.gateway, *filter(None, [settings.bind])]
    if settings.bind in WILDCARDS:
        addresses = ["0.0.0.0"]
    own = open_draft(plan, plan.layout.memory_secrets, MEMORY)
    close_draft(plan, own)
    extra = {key: value for key, value in {**settings.env, **own.values}.items() if key not in HOST_ONLY_KEYS}
    tokens = {key: shared.values[key] for key in MEMORY_KEYS if shared.values.get(key)}
    if shared.values.get(GENERATED_TOKENS) and "MEMORY_TOKEN" in tokens:
        tokens["MEMORY_ROBOT_TOKENS"] = token_map(all_robot_tokens(shared.values))
    live = plan.observed.fleet.containers.get(MEMORY)
    # BRAIN_STOP_TIMEOUT is for one command, and no reason to drop every brain's stream.
    kept_timeout = live.spec.stop_timeout if live and not plan.request.from_inventory else None
    spec = Spec(
        image=settings.image,
        env={**extra, **tokens},
        mounts=(
            Mount(str(plan.layout.data_directory(MEMORY)), contract.memory_data_mount),
            *extra_mounts(plan, MEMORY, settings.mounts),
        ),
        ports=tuple(Binding(address, settings.port, MEMORY_PORT) for address in dict.fromkeys(addresses)),
        stop_timeout=kept_timeout or plan.host.stop_timeout,
    )
    desired = DesiredContainer(
        spec, {"image", *(f"env:{key}" for key in MEMORY_KEYS if not shared.ledger.is_declared(key))}
    )
    if live and settings.auth == ("none" if live.spec.env.get("MEMORY_TOKEN") else "token"):
        desired.reselected.add("env:MEMORY_TOKEN")
    if live:
        _judge_robot_tokens(plan, desired, shared, all_robot_tokens(live.spec.env))
    by_hand = {f"env:{key}" for key in own.values.keys() - HOST_ONLY_KEYS}
    desired.external_aspects |= by_hand
    desired.unasked |= by_hand
    confine(plan, MEMORY, desired)
    return desired


def _judge_robot_tokens(plan: Plan, desired: DesiredContainer, shared: EnvDraft, accepted: dict[str, str]) -> None:
    """A newly generated token can wait for a brain that needs it. A revoked one has to stop working now."""
    wanted, aspect = all_robot_tokens(shared.values), "env:MEMORY_ROBOT_TOKENS"
    dropped = {robot_id: token for robot_id, token in accepted.items() if token not in wanted.values()}
    history, secret = plan.secret_history, plan.observed.state.secret
    # The history covers a revocation by an earlier run that did not get as far as memory.
    is_revoked = (dropped and GENERATED_TOKENS in shared.ledger.changes) or any(
        replacement.slot.endswith(f"{GENERATED_TOKENS} of {robot_id}")
        for robot_id in dropped.keys() - wanted.keys()
        for replacement in history.replaced.get(fingerprint(secret, dropped[robot_id]), ())
    )
    given = tokens_in(shared.values.get("MEMORY_ROBOT_TOKENS", ""))
    if is_revoked and plan.request.from_inventory:
        desired.reselected.add(aspect)
    elif given.items() <= accepted.items() and accepted.keys() <= wanted.keys():
        desired.unasked.add(aspect)


def plan_memory(plan: Plan, shared: EnvDraft) -> ContainerStep | None:
    """Memory's step. Call it once the brains have theirs, since it may turn a stale brain's into a recreate."""
    live = plan.observed.fleet.containers.get(MEMORY)
    if plan.request.memory is False:
        return ContainerStep(MEMORY, REMOVE, ["asked for; its data stays"], live) if live else None
    specs = (spec for step in plan.steps for spec in (step.result, step.desired.spec if step.desired else None))
    if not plan.request.memory and not any(map(uses_memory, specs)):
        # One that another tool started may be there for the robots alone.
        unwanted = (
            live and PREFIX_LABEL in live.spec.labels and all(each.memory == "none" for each in plan.host.present)
        )
        return ContainerStep(MEMORY, REMOVE if unwanted else UNCHANGED, ["no brain uses it"], live) if live else None
    desired, before = desired_memory(plan, shared), MemoryAuth(live.spec if live else None)
    step = _admit_starting_brains(plan, decide(plan, MEMORY, desired), desired, before)
    _protect_clients(plan, step, before, asked="env:MEMORY_TOKEN" in desired.reselected)
    if step.result and not accepted_tokens(step.result):
        plan.warnings.add(MEMORY, _STILL_OPEN_WARNING if accepted_tokens(desired.spec) else _OPEN_WARNING)
    if step.result and live and accepted_tokens(step.result) != accepted_tokens(live.spec):
        plan.notes.add("", _RELAUNCH_NOTE)
    return step


def _admit_starting_brains(
    plan: Plan, step: ContainerStep, desired: DesiredContainer, before: MemoryAuth
) -> ContainerStep:
    """A brain that this run starts needs a memory that lets it in, whether or not the run names memory."""
    live = step.live
    starting = [each for each in plan.steps if each.action in (*SWAPS, START) and uses_memory(each.result)]
    if step.action in SWAPS or not starting:
        return step
    if live is None:
        return swap_step(plan, MEMORY, desired)
    new = [each.result for each in starting if each.action in SWAPS]
    # A brain that is given a token must not leave memory open, as if the token protected anything.
    closes = new and accepted_tokens(desired.spec) and not accepted_tokens(live.spec)
    if closes or any(map(before.refuses, new)):
        if is_managed(plan, MEMORY, live):
            return swap_step(plan, MEMORY, desired)
        plan.refuse(
            Fault(
                MEMORY,
                "",
                f"{live.name} does not have the tokens of this run's brains, and is not ours; run adopt first",
            )
        )
    elif not live.is_up and is_managed(plan, MEMORY, live):
        step.action, step.causes = START, ["stopped"]
    return step


def _protect_clients(plan: Plan, memory: ContainerStep, before: MemoryAuth, *, asked: bool) -> None:
    """Recreate the brains that the new memory would refuse along with it, or refuse the run if that is not allowed.

    `asked` says that the inventory turns authentication on or off, which no brain's own differences show.
    """
    if memory.result is None or (memory.live and not is_managed(plan, MEMORY, memory.live)):
        return
    after, held = MemoryAuth(memory.result), {instance.name for instance in plan.host.instances if instance.hold}
    cut_off = []
    for position, step in enumerate(plan.steps):
        if step.live is None or not after.refuses(step.live.spec) or step.action == REMOVE:
            continue
        was_refused, is_up = before.refuses(step.live.spec), step.live.is_up
        can_follow = step.action not in (*SWAPS, SKIPPED) and is_free_to_change(plan, step.name, step.name in held)
        if (asked or was_refused) and can_follow and step.desired and not after.refuses(step.desired.spec):
            plan.steps[position] = step = swap_step(plan, step.name, step.desired)
        if step.action in SWAPS:
            step.with_memory = memory.action == RECREATE and not was_refused
        elif was_refused or plan.host.allow_cutoff or not is_up:
            plan.warnings.add(step.name, "memory refuses its token, so it learns nothing until it is recreated")
        else:
            cut_off.append(step.name)
    if cut_off:
        remedy = plan.request.phrase(
            "name them in brain_only too, or go ahead with -e brain_allow_cutoff=true",
            "restart them with it (brainctl restart memory NAME...), or go ahead with --allow-cutoff",
        )
        plan.refuse(
            Fault(MEMORY, "", f"its new token or port would cut off {', '.join(cut_off)}, left running; {remedy}")
        )
