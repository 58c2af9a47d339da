"""What the planner can tell about identities without asking a store. Every run loads this file."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._errors import Fault
from .._plan.model import SWAPS, Plan
from .._state.records import State
from .settings import Identity

FEATURE = "identities"


def identity_records(state: State) -> dict[str, Any]:
    """What the host remembers of each instance's credentials, to read."""
    return dict(state.features.get(FEATURE, {}).get("records", {}))


def plan_identities(plan: Plan) -> None:
    request = plan.request
    if request.provision_first:
        plan.lacks["identity"] = ["an operator token was given"]
    records = identity_records(plan.observed.state)
    for gone in (instance for instance in plan.host.instances if not instance.present):
        if records.get(gone.name, {}).get("identity") and not (gone.identity and gone.identity.store in request.stores):
            plan.warnings.add(gone.name, "its account still exists; keep its `identity`, and run site with a token")
    identities = {instance.name: instance.identity for instance in plan.host.present}
    for step in plan.steps:
        name, identity = step.name, identities.get(step.name)
        if identity is None or step.wish is None or not plan.host.selects(name):
            continue
        has_token = identity.store in request.stores
        if has_token and (request.provision_first or request.check):
            continue
        problem = _problem(identity, records.get(name, {}), step.wish.spec.env)
        if problem and records.get(name, {}).get("keys_forbidden"):
            plan.warnings.add(name, "has no credential, since keys are forbidden; it reads brain.env until it has one")
        elif problem and step.action in SWAPS:
            plan.refuse(Fault(name, "identity", f"{problem}; run site with an operator token for {identity.store}"))
        elif problem:
            plan.warnings.add(name, f"its identity {problem}")
        elif not has_token and request.command == "site":
            plan.notes.add(name, "the store was not checked, since no operator token was given.")


def _problem(identity: Identity, record: Mapping[str, Any], environment: Mapping[str, str]) -> str:
    if environment.get("BINABIK_SECRETS_BACKEND") != identity.store:
        return "has not been provisioned"
    edited = edited_keys(identity, record.get("identity", {}))
    return f"was provisioned for another {' and '.join(edited)}" if edited else ""


def edited_keys(identity: Identity, provisioned: Mapping[str, Any]) -> list[str]:
    """How a declared identity differs from the one on record, in what decides its account and its grant."""
    keys = ("store", "project", "account", "robot_id", "site_id") if provisioned else ()
    return [key for key in keys if provisioned.get(key) != getattr(identity, key)]
