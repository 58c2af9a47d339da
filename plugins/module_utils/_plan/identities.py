"""What the planner can tell about identities, rotations and offboarded customers without asking a secret store."""

from __future__ import annotations

from collections.abc import Mapping

from .._base.errors import Fault
from .._docker.spec import Container, Spec
from .._settings.identity import Identity
from .._state.identities import CredentialRecord
from .model import STALE, SWAPS, Plan
from .robots import plan_robots


def plan_identities(plan: Plan) -> None:
    _warn_of_accounts_left(plan)
    _check_identities(plan)
    _refuse_returns(plan)
    plan_robots(plan)


def _refuse_returns(plan: Plan) -> None:
    """Neither an offboarded customer's brain nor its robot's lessons come back unasked."""
    state = plan.observed.state
    robot_ids = {step.name: step.desired.spec.env.get("ROBOT_ID") for step in plan.steps if step.desired}
    for customer, record in state.features.offboarded.items():
        lessons = {brain.robot_id for brain in record.brains.values() if brain.used_memory} - {""}
        for instance in plan.host.present:
            name = instance.name
            if name in plan.observed.fleet.containers or (record.finished and name in state.instances):
                continue
            if name in plan.host.claim and (record.finished or not record.erasing):
                continue
            claim = plan.request.phrase(f"-e brain_claim={name}", "--claim")
            if name in record.brains and not record.finished:
                plan.refuse(Fault(name, "", f"is being offboarded with {customer}; run offboard again to finish that"))
            elif name in record.brains and instance.customer == customer:
                problem = (
                    f"{customer} was offboarded on {record.finished[:10]}; remove this brain, or start it afresh with"
                )
                plan.refuse(Fault(name, "customer", f"{problem} {claim}"))
            elif (
                instance.customer not in (None, customer)
                and instance.memory != "none"
                and robot_ids.get(name) in lessons
            ):
                problem = (
                    f"was {customer}'s robot, and memory still has its lessons; use another id, or hand them over with"
                )
                plan.refuse(Fault(name, "robot_id", f"{problem} {claim}"))


def _warn_of_accounts_left(plan: Plan) -> None:
    request, records = plan.request, plan.observed.state.features.identities.records
    for gone in (instance for instance in plan.host.instances if not instance.present):
        can_be_removed = gone.identity and gone.identity.store in request.stores
        if records.get(gone.name, CredentialRecord()).identity and not can_be_removed:
            plan.warnings.add(gone.name, "its account still exists; keep its `identity`, and run site with a token")


def _check_identities(plan: Plan) -> None:
    request = plan.request
    if request.provision_first:
        plan.missing_prerequisites["identity"] = ["an operator token was given"]
    records = plan.observed.state.features.identities.records
    identities = {instance.name: instance.identity for instance in plan.host.present}
    for step in plan.steps:
        name, identity = step.name, identities.get(step.name)
        if identity is None or step.desired is None or not plan.host.selects(name):
            continue
        has_token = identity.store in request.stores
        if has_token and (request.provision_first or request.check):
            continue
        record = records.get(name, CredentialRecord())
        problem = _problem(identity, record, step.desired.spec.env)
        if problem and record.keys_forbidden:
            plan.warnings.add(name, "has no credential, since keys are forbidden; it reads brain.env until it has one")
        elif problem and step.action in SWAPS and has_token and step.live and record.identity:
            # The identity role leaves the grant of a busy or held brain as it is, so its container has to stay too.
            waits = f"{problem}, and its grant does not change while it is busy or held; run site again later"
            if name in plan.host.only:
                plan.refuse(Fault(name, "identity", waits))
            plan.warnings.add(name, f"its identity {waits}")
            step.action, step.record, step.with_memory = STALE, plan.record_of(name), False
        elif problem and step.action in SWAPS:
            plan.refuse(Fault(name, "identity", f"{problem}; run site with an operator token for {identity.store}"))
        elif problem:
            plan.warnings.add(name, f"its identity {problem}")
        elif not has_token and request.command == "site":
            plan.notes.add(name, "the secret store was not checked, since no operator token was given.")


def _problem(identity: Identity, record: CredentialRecord, environment: Mapping[str, str]) -> str:
    if environment.get("BINABIK_SECRETS_BACKEND") != identity.store:
        return "has not been provisioned"
    edited = edited_keys(identity, record.identity)
    return f"was provisioned for another {' and '.join(edited)}" if edited else ""


def edited_keys(identity: Identity, provisioned: Identity) -> list[str]:
    """How a declared identity differs from the one on record, in what decides its account and its grant."""
    keys = ("store", "project", "account", "robot_id", "site_id") if provisioned else ()
    return [key for key in keys if getattr(provisioned, key) != getattr(identity, key)]


def restart_causes(plan: Plan, name: str, desired: Spec, live: Container) -> list[str]:
    """Why a container has to be recreated although only generated values differ, which otherwise leave it stale."""
    if not plan.request.from_inventory:
        return []
    features = plan.observed.state.features
    if features.rekey.deferred.get(name) == live.id:
        return ["its rotation was deferred"]
    was_switched = features.identities.records.get(name, CredentialRecord()).switched
    differs = live.spec.env.get("INFISICAL_CLIENT_SECRET") != desired.env.get("INFISICAL_CLIENT_SECRET")
    return ["credential changed"] if name in plan.request.pending_identities or (was_switched and differs) else []
