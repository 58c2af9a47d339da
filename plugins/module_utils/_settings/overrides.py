"""Turn an instance's planner, reasoner and override settings into one set of Hydra overrides."""

from __future__ import annotations

import math
import posixpath
from collections.abc import Iterator
from contextlib import suppress

from .contract import Contract
from .fields import Invalid, Problems
from .instance import Instance

SHUTDOWN_BUDGET_KEY = "observability.shutdown_budget_s"
DEFAULT_SHUTDOWN_BUDGET = 20
SHUTDOWN_MARGIN = 3


def profiles_target(profiles_file: str, contract: Contract) -> str:
    return posixpath.join(contract.profiles_directory, posixpath.basename(profiles_file))


def _requested_overrides(instance: Instance, contract: Contract) -> Iterator[tuple[str, str, str]]:
    """Every (setting, override key, value) that the instance asks for."""
    reasoner_keys = contract.reasoner_keys
    for key, value in instance.overrides.items():
        yield f"overrides.{key}", key, value.lower() if key.lstrip("+") in reasoner_keys.values() else value
    for reasoner, on in instance.reasoners.items():
        yield f"reasoners.{reasoner}", reasoner_keys[reasoner], str(on).lower()
    planner_off = (
        instance.reasoners.get("planner") is False
        or instance.overrides.get(reasoner_keys["planner"], "").lower() == "false"
    )
    if planner_off or not instance.models:
        cause = "the planner being off" if instance.models else "models: false"
        yield from ((cause, key, "false") for key in reasoner_keys.values())
    if instance.planner:
        yield "planner", contract.planner_key, instance.planner
    if instance.planner_model:
        yield "planner_model", contract.planner_model_key, instance.planner_model
    if instance.profiles_file:
        yield "profiles_file", "scenarios_file", profiles_target(instance.profiles_file, contract)


def overrides_of(instance: Instance, contract: Contract) -> dict[str, str]:
    """The overrides in a stable order. Settings that agree may overlap; those that disagree raise `Invalid`."""
    chosen: dict[str, tuple[str, str, str]] = {}
    problems: Problems = []
    for source, key, value in _requested_overrides(instance, contract):
        first_source, _, first_value = chosen.setdefault(key.lstrip("+"), (source, key, value))
        if first_value != value:
            problems.append((first_source, f"contradicts {source}; remove one of them"))
        if contract.overrides_separator in value:
            problems.append((source, f"cannot hold {contract.overrides_separator!r}, which separates overrides"))
    if problems:
        raise Invalid(list(dict(problems).items()))
    # Leaving a reasoner on is the default, and saying so must not restart a brain.
    return {
        key: value
        for source, key, value in (chosen[name] for name in sorted(chosen))
        if not (source.startswith("reasoners.") and value == "true")
    }


def shutdown_seconds(instance: Instance) -> float:
    """The longest that this brain takes to stop gracefully."""
    budgets = [value for key, value in instance.overrides.items() if key.lstrip("+") == SHUTDOWN_BUDGET_KEY]
    with suppress(ValueError):
        if math.isfinite(budget := float(budgets[0] if budgets else DEFAULT_SHUTDOWN_BUDGET)):
            return budget + SHUTDOWN_MARGIN
    raise Invalid([(f"overrides.{SHUTDOWN_BUDGET_KEY}", "must be a number of seconds")])
