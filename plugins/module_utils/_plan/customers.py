"""Keep each customer's brains apart from everyone else's: secrets, memory, network, folders and data."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

from .._base.errors import Fault
from .._base.text import name_some
from .._docker.spec import CUSTOMER_LABEL, CUSTOMER_NETWORK
from .._files.claims import GENERATED
from .._settings import contract as fixed
from .._settings.environment import (
    GENERATED_TOKENS,
    HOST_ONLY_KEYS,
    KEY_PATH,
    is_secret,
    token_map,
    tokens_in,
    uses_store,
)
from .._settings.fields import Invalid
from .._settings.instance import Instance, robot_id_of
from .._settings.overrides import provider_keys_needed
from .drift import is_free_to_change
from .env_files import EnvDraft, generate, generated_value, open_draft
from .manifests import Manifests
from .model import SWAPS, ContainerStep, DesiredContainer, Plan

# A customer's brain gets a generated one of each where the host has one. It always gets an operator key.
OWN_SECRETS = ("ADMIN_SECRET_KEY", "RVC_EVENT_SECRET", "RVC_USAGE_SECRET")
_SHARED_WITH_ROBOT = ("RVC_EVENT_SECRET", "RVC_USAGE_SECRET")
_STORE_CREDENTIALS = (KEY_PATH, "INFISICAL_CLIENT_SECRET")
_CUSTOMER_ASPECT = f"label:{CUSTOMER_LABEL}"
# What no two customers may have in common, by the variable that holds it: (setting, remedy).
_NEVER_SHARED = {
    "ROBOT_ID": ("robot_id", "they would share one memory; give each robot its own ROBOT_ID, and set robot_id"),
    "OPERATOR_KEY": ("OPERATOR_KEY", "remove it from their secrets, to have one generated for each"),
    KEY_PATH: (KEY_PATH, "give each its own identity"),
    "INFISICAL_CLIENT_SECRET": ("INFISICAL_CLIENT_SECRET", "give each its own identity"),
}


def plan_robot_tokens(plan: Plan, shared: EnvDraft, manifests: Manifests) -> None:
    """Generate a memory token for each customer's robot that has none, and revoke those that no brain uses now."""
    given, before = (tokens_in(shared.values.get(key, "")) for key in ("MEMORY_ROBOT_TOKENS", GENERATED_TOKENS))
    scoped = [instance for instance in plan.host.present if instance.memory == "scoped"]
    if not shared.values.get("MEMORY_TOKEN") or not (before or any(instance.customer for instance in scoped)):
        return
    robot_ids = {instance.name: _robot_id(instance, manifests) for instance in scoped}
    tokens = {robot_id: token for robot_id, token in before.items() if robot_id not in given}
    if plan.request.from_inventory:
        staying = _robots_that_stay(plan, tokens, {(robot_ids.get(each.name), each.customer) for each in scoped})
        staying -= _robots_that_change_hands(plan, scoped, robot_ids)
        tokens = {robot_id: token for robot_id, token in tokens.items() if robot_id in staying}
    for instance in scoped:
        robot_id = robot_ids.get(instance.name)
        if robot_id and (instance.customer or robot_id in before) and robot_id not in tokens and robot_id not in given:
            tokens[robot_id] = generated_value(plan, f"{GENERATED_TOKENS} {robot_id}")
            note = f"its robot's generated memory token is in {GENERATED_TOKENS} in {shared.path}."
            plan.notes.add(instance.name, note)
    if tokens != before and tokens:
        shared.ledger.put(GENERATED_TOKENS, token_map(tokens), GENERATED)
    elif tokens != before:
        shared.ledger.remove(GENERATED_TOKENS)


def _robots_that_stay(
    plan: Plan, tokens: Mapping[str, str], wanted: set[tuple[str | None, str | None]]
) -> set[str | None]:
    """The robot ids that keep their token. `wanted` has the robot id and customer of each scoped brain."""
    free = {each.name for each in plan.host.instances if is_free_to_change(plan, each.name, each.hold)}
    left_running, leaving = set(), set()
    for name, live in plan.observed.fleet.containers.items():
        robot_id, customer = live.spec.env.get("ROBOT_ID", ""), live.spec.labels.get(CUSTOMER_LABEL)
        if name not in free:
            left_running.add(robot_id)
        elif customer and (robot_id, customer) not in wanted and tokens.get(robot_id) in live.spec.env.values():
            leaving.add(robot_id)  # Whoever has this robot id next must not have the token that this customer knows.
    return ({robot_id for robot_id, _ in wanted} - leaving) | left_running


def _robots_that_change_hands(plan: Plan, scoped: list[Instance], robot_ids: Mapping[str, str | None]) -> set[str]:
    """The robot ids that this run gives to a new owner, from a customer who has no container on them any more."""
    users = {each for record in plan.observed.state.instances.values() for each in record.lessons.items()}
    wanted = {(robot_ids[each.name], each.customer or "") for each in scoped}
    taken_up = {
        robot_ids[each.name]
        for each in scoped
        if (robot_ids[each.name], each.customer or "") not in users and is_free_to_change(plan, each.name, each.hold)
    }
    in_use = {live.spec.env.get("ROBOT_ID") for live in plan.observed.fleet.containers.values()}
    return {robot_id for robot_id, customer in users - wanted if customer and robot_id in taken_up - in_use}


def plan_own_secrets(plan: Plan, instance: Instance, own: EnvDraft, shared: EnvDraft, manifests: Manifests) -> None:
    """Generate the secrets that a customer's brain must not have in common with the host."""
    changes_hands = _has_new_owner(plan, instance) and is_free_to_change(plan, instance.name, instance.hold)
    if changes_hands and _earlier_customer(plan, instance.name):
        revoke_own_secrets(own)
    if not instance.customer or not own.readable:
        return
    revoke_own_secrets(own, instance.share)
    wanted = ["OPERATOR_KEY", *(key for key in OWN_SECRETS if shared.values.get(key) and key not in instance.share)]
    for key in wanted:
        if not own.values.get(key):
            if key in _SHARED_WITH_ROBOT:
                own.ledger.put(key, _robot_secret(plan, instance, key, manifests), GENERATED)
            else:
                generate(plan, own, key)
            where = own.path if instance.secrets_file else plan.layout.secrets / "<name>.env"
            plan.notes.add(instance.name, f"has its own generated {key}, in {where}.")


def _robot_secret(plan: Plan, instance: Instance, key: str, manifests: Manifests) -> str:
    """A robot holds one value, so all of a customer's brains on that robot get the same."""
    robot_id, edits = _robot_id(instance, manifests), plan.request.edits
    for other in plan.host.present if key not in edits.get(instance.name, {}) else ():
        if other is instance or other.customer != instance.customer or _robot_id(other, manifests) != robot_id:
            continue
        theirs = open_draft(plan, plan.layout.secrets_file(other), other.name).ledger
        if theirs.owner(key) == GENERATED and key not in edits.get(other.name, {}) and not _has_new_owner(plan, other):
            return theirs.values[key]
    return generated_value(plan, f"{key} {robot_id} {instance.customer}")


def _robot_id(instance: Instance, manifests: Manifests) -> str | None:
    try:
        return robot_id_of(instance, manifests.robot(instance))
    except Invalid:
        return None  # Reported with the instance.


def revoke_own_secrets(own: EnvDraft, keys: Iterable[str] = ("OPERATOR_KEY", *OWN_SECRETS)) -> None:
    for key in keys:
        if own.ledger.owner(key) == GENERATED:
            own.ledger.remove(key)


def shared_env_for(
    plan: Plan, instance: Instance, shared: Mapping[str, str], own: Mapping[str, str]
) -> tuple[dict[str, str], list[str]]:
    """The part of brain.env that a customer's brain gets, and the keys of the secrets in that part."""
    plain = plan.secret_history.plain_keys
    secrets = {key for key, value in shared.items() if value and (key == KEY_PATH or is_secret(key, key in plain))}
    withheld = secrets - set(instance.share)
    if not withheld.isdisjoint(_STORE_CREDENTIALS):
        withheld.add("BINABIK_SECRETS_BACKEND")  # Without the credential, the brain would only report a broken store.
    env = {key: value for key, value in shared.items() if key not in withheld}
    if not uses_store({**env, **own}):
        needed = provider_keys_needed(instance, plan.host.contract, {**env, **own})
        env.update({key: shared[key] for key in needed if key in shared})
    return env, sorted((secrets & env.keys()) - own.keys())


def isolate(plan: Plan, instance: Instance, desired: DesiredContainer, shared: EnvDraft, own: EnvDraft) -> None:
    """Put a customer's brain on the customers' network, and say which of its differences the inventory asked for."""
    live, record = plan.observed.fleet.containers.get(instance.name), plan.record_of(instance.name)
    if _has_new_owner(plan, instance):
        desired.reselected.add(_CUSTOMER_ASPECT)
        desired.obstacles += _inherited_data(plan, instance, own)
    if not instance.customer:
        return
    labels = {**desired.spec.labels, CUSTOMER_LABEL: instance.customer}
    desired.spec = replace(desired.spec, labels=labels, networks=(CUSTOMER_NETWORK,))
    desired.reselected.update(f"env:{key}" for key in set(instance.share) ^ set(record.settings.get("share", ())))
    desired.isolating.add("network")
    if desired.spec.env["OPERATOR_KEY"] == shared.values.get("OPERATOR_KEY"):
        problem = "is the host's, which opens other brains; remove it from its secrets, to have one generated"
        desired.obstacles.append(Fault(instance.name, "OPERATOR_KEY", problem))
    if live and CUSTOMER_NETWORK in live.spec.networks:
        desired.unasked.add("network")
        # A secret that the inventory adds to the host asks for this brain's own counterpart.
        added = (key for key in OWN_SECRETS if shared.ledger.is_declared(key) and key not in live.spec.env)
        desired.reselected.update(f"env:{key}" for key in added if own.ledger.owner(key) == GENERATED)
    if live and CUSTOMER_LABEL not in live.spec.labels and not _has_new_owner(plan, instance):
        _keep_old_container(instance, desired, live.spec.env, shared, own, record.settings)


def _keep_old_container(
    instance: Instance,
    desired: DesiredContainer,
    live_env: Mapping[str, str],
    shared: EnvDraft,
    own: EnvDraft,
    settings_in_force: Mapping[str, object],
) -> None:
    """A container from before customers were kept apart is stale for that, and no more."""
    aspects = {_CUSTOMER_ASPECT, "network", f"mount:{fixed.PRICING_MOUNT}", f"mount:{fixed.RECOVERIES_MOUNT}"}
    if settings_in_force.get("memory") == instance.declared.get("memory"):
        aspects.add("label:brain.memory_scope")
    from_host = {key: value for key, value in shared.values.items() if key not in HOST_ONLY_KEYS}
    from_host["MEMORY_AUTH_TOKEN"] = shared.values.get("MEMORY_TOKEN", "")
    for key, value in from_host.items():
        if live_env.get(key) == value and not own.ledger.is_declared(key) and key not in instance.env:
            aspects.update([f"env:{key}", f"mount:{value}"] if key == KEY_PATH else [f"env:{key}"])
    desired.unasked |= aspects
    desired.isolating |= aspects


def _earlier_customer(plan: Plan, name: str) -> str:
    return str(plan.record_of(name).settings.get("customer") or "")


def _has_new_owner(plan: Plan, instance: Instance) -> bool:
    known = bool(plan.record_of(instance.name).settings)
    return known and _earlier_customer(plan, instance.name) != (instance.customer or "")


def _inherited_data(plan: Plan, instance: Instance, own: EnvDraft) -> list[Fault]:
    """Naming the customer of a brain that runs is no change of hands. Anything else is, unless nothing is left."""
    name, earlier = instance.name, _earlier_customer(plan, instance.name)
    if name in plan.host.claim or (not earlier and name in plan.observed.fleet.containers):
        return []
    directory = plan.layout.data_directory(name)
    left = [directory] if plan.observed.disk.has_entries(directory) else []
    left += [own.path] if any(own.ledger.owner(key) is None for key in own.values) else []
    if not left:
        return []
    remedy = f"offboard {earlier} first" if earlier else "pick another name"
    problem = (
        f"{' and '.join(map(str, left))} came from {_whose(earlier)} brain; {remedy}, or {_how_to_claim(plan, name)}"
    )
    return [Fault(name, "customer", problem)]


def _whose(customer: str) -> str:
    return f"{customer}'s" if customer else "the operator's"


def _how_to_claim(plan: Plan, name: str) -> str:
    return "hand it over with " + plan.request.phrase(f"-e brain_claim={name}", "--claim")


def plan_customer_directories(plan: Plan) -> None:
    for step in plan.steps:
        if step.action in SWAPS and step.result and (customer := step.result.labels.get(CUSTOMER_LABEL)):
            wanted = {plan.layout.customers: 0o700, plan.layout.recoveries_of(customer): 0o755}
            plan.directories.update(
                {path: mode for path, mode in wanted.items() if not plan.observed.disk.exists(path)}
            )


def check_boundaries(plan: Plan) -> None:
    """Call it once every step is decided. A breach refuses a new container, and warns about one that stays."""
    customers = {instance.name: instance.customer or "" for instance in plan.host.present}
    holders = _holders(plan, customers)
    for step in plan.steps:
        if step.desired is None or step.name not in customers:
            continue
        if customer := customers[step.name]:
            step.desired.obstacles += _shared_with_others(plan, step, step.desired, customer, holders)
            _explain(plan, step, step.desired)
        for fault in step.desired.obstacles:
            if step.action in SWAPS:
                plan.refuse(fault)
            else:
                plan.warnings.add(step.name, str(Fault("", fault.key, fault.problem)))


# By variable and value: the customers that have it, each with one of its instances.
_Holders = Mapping[tuple[str, str], Mapping[str, str]]


def _holders(plan: Plan, customers: Mapping[str, str]) -> _Holders:
    holders: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for step in plan.steps:
        if step.result and (customer := customers.get(step.name, _earlier_customer(plan, step.name))):
            for key in _NEVER_SHARED.keys() & step.result.env.keys():
                holders[key, step.result.env[key]].setdefault(customer, step.name)
    # Memory keeps a robot's lessons after its brain has gone, or has changed hands. Format 1 has only the settings.
    for name, record in plan.observed.state.instances.items():
        robot_id = record.settings.get("robot_id") or str(record.settings.get("robot", "")).partition(".")[0]
        if (customer := _earlier_customer(plan, name)) and robot_id and record.settings.get("memory") != "none":
            holders["lessons", robot_id].setdefault(customer, name)
        for robot_id, customer in record.lessons.items():
            if customer:
                holders["lessons", robot_id].setdefault(customer, name)
    for customer, brains in plan.observed.state.features.moved_away.items():
        for robot_id in (robot_id for brain in brains for robot_id in brain.robot_ids):
            holders["lessons", robot_id].setdefault(customer, "")
    return holders


def _shared_with_others(
    plan: Plan, step: ContainerStep, desired: DesiredContainer, customer: str, holders: _Holders
) -> list[Fault]:
    def other_holder(key: str, value: str) -> tuple[str, str] | None:
        return next((each for each in holders.get((key, value), {}).items() if each[0] != customer), None)

    faults, env = [], desired.spec.env
    for key, (setting, remedy) in _NEVER_SHARED.items():
        if env.get(key) and (other := other_holder(key, env[key])):
            faults.append(Fault(step.name, setting, f"is the same as that of {other[0]}'s brain {other[1]}; {remedy}"))
    robot_id = env.get("ROBOT_ID", "")
    is_new_to_robot = customer not in holders.get(("lessons", robot_id), {})
    would_inherit = is_new_to_robot and env.get("MEMORY_URL") and step.name not in plan.host.claim
    if not faults and would_inherit and (other := other_holder("lessons", robot_id)):
        problem = (
            f"{robot_id} was {other[0]}'s robot, and memory still has its lessons; "
            f"use another robot id, or {_how_to_claim(plan, step.name)}"
        )
        faults.append(Fault(step.name, "robot_id", problem))
    return faults


def _explain(plan: Plan, step: ContainerStep, desired: DesiredContainer) -> None:
    if desired.host_secrets:
        plan.standing_notes.add(
            step.name, f"gets the host's {name_some(desired.host_secrets)}; give it its own instead."
        )
    if step.action in SWAPS:
        if not plan.observed.disk.exists(plan.layout.pricing / fixed.PRICING_FILE):
            plan.pricing_from = plan.pricing_from or desired.spec
    elif any(each.aspect in desired.isolating for each in step.differences):
        recreate = plan.request.phrase("name it in brain_only", "brainctl restart it")
        plan.warnings.add(step.name, f"is not kept apart from other customers until it is recreated; {recreate}")
