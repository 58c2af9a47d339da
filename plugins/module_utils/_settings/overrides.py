"""Turn an instance's planner, reasoner and override settings into one set of Hydra overrides."""

from __future__ import annotations

import math
import posixpath
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from .contract import Contract
from .fields import Invalid, Problems
from .instance import REASONERS, Instance, hydra_string

SHUTDOWN_BUDGET_KEY = "observability.shutdown_budget_s"
DEFAULT_SHUTDOWN_BUDGET = 20
SHUTDOWN_MARGIN = 3
PROFILES_KEY = "scenarios_file"
# The instance settings that end up in RVC_OVERRIDES or a REASONER_ variable.
OVERRIDE_SETTINGS = ("overrides", "planner", "planner_model", "models", "reasoners", "profiles_file")
_QUOTED = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""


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
        yield "profiles_file", PROFILES_KEY, profiles_target(instance.profiles_file, contract)


def overrides_of(instance: Instance, contract: Contract) -> dict[str, str]:
    """The overrides in a stable order. Settings that agree may overlap; those that disagree raise `Invalid`."""
    chosen: dict[str, tuple[str, str, str]] = {}
    problems: Problems = []
    for source, key, value in _requested_overrides(instance, contract):
        first_source, _, first_value = chosen.setdefault(key.lstrip("+"), (source, key, value))
        if first_value != value:
            problems.append((first_source, f"contradicts {source}; remove one of them"))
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


def reasoner_variables(instance: Instance, contract: Contract) -> dict[str, str]:
    """The variables that switch reasoners off. Their names are known, unlike most of their override keys."""
    overrides = overrides_of(instance, contract)
    keys = contract.reasoner_keys.items()
    return {f"REASONER_{reasoner.upper()}": "false" for reasoner, key in keys if overrides.get(key) == "false"}


def override_words(instance: Instance, contract: Contract) -> list[str]:
    """The instance's overrides as Hydra reads them. An unknown key stops a brain, so we send none that we guessed."""
    guessed = {key for reasoner, key in contract.reasoner_keys.items() if reasoner != "planner"}
    return [
        key if key.startswith("~") and not value else f"{key}={_quoted(value, contract.overrides_separator)}"
        for key, value in overrides_of(instance, contract).items()
        if key not in guessed or key in instance.overrides
    ]


def _quoted(value: str, separator: str) -> str:
    if separator not in re.sub(_QUOTED, "", value) and (separator not in value or value[0] in "\"'[{"):
        return value
    if value[0] + value[-1] in ("[]", "{}") and separator.isspace():
        # A list or a mapping that was typed as text. Hydra ignores blanks around its commas and colons.
        compact = re.sub(rf"({_QUOTED})|(?<=[\[{{,:]) +| (?=[\]}},:])", lambda match: match[1] or "", value)
        if separator not in re.sub(_QUOTED, "", compact):
            return compact
    return hydra_string(value)


def _key_of(word: str) -> str:
    return word.partition("=")[0].lstrip("+~")


def merged_override_words(instance: Instance, contract: Contract, env: Mapping[str, str]) -> list[str]:
    """The RVC_OVERRIDES of an env file, beneath the instance's own overrides."""
    own = override_words(instance, contract)
    decided = {*map(_key_of, own), *(contract.reasoner_keys[reasoner] for reasoner in instance.reasoners)}
    separator = re.escape(contract.overrides_separator)
    words = re.finditer(rf"{separator}|((?:{_QUOTED}|(?!{separator}).)+)", env.get("RVC_OVERRIDES", ""))
    return [*(match[1] for match in words if match[1] and _key_of(match[1]) not in decided), *own]


def effective_overrides(instance: Instance, contract: Contract, env: Mapping[str, str]) -> dict[str, str]:
    """Each override's value by its bare key, for a brain with this environment."""
    from_file = {_key_of(word): word.partition("=")[2] for word in merged_override_words(instance, contract, env)}
    own = {_key_of(key): value for key, value in overrides_of(instance, contract).items()}
    return {key: value.strip("\"'") for key, value in {**from_file, **own}.items()}


def reasoners_off(instance: Instance, contract: Contract, env: Mapping[str, str]) -> set[str]:
    """Those that the instance's settings or its environment switch off."""
    overrides = effective_overrides(instance, contract, env)
    off = {
        reasoner
        for reasoner, key in contract.reasoner_keys.items()
        if overrides.get(key, env.get(f"REASONER_{reasoner.upper()}", "")).lower() == "false"
    }
    return set(REASONERS) if "planner" in off else off


def provider_keys_needed(instance: Instance, contract: Contract, env: Mapping[str, str]) -> dict[str, str]:
    """The API keys that the brain's models use, each with what happens without it."""
    overrides = effective_overrides(instance, contract, env)
    off, needed = reasoners_off(instance, contract, env), {}
    if "planner" not in off:
        needed[f"{overrides.get(contract.planner_key, 'anthropic').upper()}_API_KEY"] = (
            "the planner will refuse missions"
        )
    if "chat_llm" not in off:
        needed.setdefault("GROQ_API_KEY", "chat has no model")
    return needed
