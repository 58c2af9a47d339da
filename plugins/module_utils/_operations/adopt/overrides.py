"""Read a container's overrides and extra servers back into settings, and learn how the old script spells them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable

from ..._settings.contract import Contract
from .model import Settings, most_common

PLANNERS = ("anthropic", "groq")
_NEXT_OVERRIDE = r"(?=[+~]*[A-Za-z_][\w./@-]*=|~[A-Za-z_])"
_NEXT_URL = r"(?=https?://)"
# By contract key: how to recognise an override whose name is only assumed.
_RECOGNISERS: dict[str, Callable[[str, str], bool]] = {
    "planner_key": lambda key, value: "planner" in key and value in PLANNERS,
    "planner_model_key": lambda key, _: "planner" in key and key.endswith(("model", "model_name", "model_id")),
    "chat_llm_key": lambda key, value: "chat_llm" in key and value.lower() == "false",
    "watchdog_observer_key": lambda key, value: bool(re.search("watchdog.observer", key)) and value.lower() == "false",
    "watchdog_body_key": lambda key, value: bool(re.search("watchdog.body", key)) and value.lower() == "false",
}


def split_servers(text: str) -> list[str]:
    return [url for url in re.split(rf"(?<![\s,;|])[\s,;|]+{_NEXT_URL}", text.strip(" ,;|")) if url]


def split_overrides(text: str, separator: str) -> dict[str, str]:
    """A separator that no override follows is part of a value, such as a list's comma."""
    # A run of blanks is tried from its start alone, or a long one would take quadratic time.
    between = r"(?<!\s)\s+" if separator.isspace() else rf"(?:(?<!\s)\s+)?{re.escape(separator)}\s*"
    pairs = (word.partition("=") for word in re.split(between + _NEXT_OVERRIDE, text.strip(f" {separator}")) if word)
    return {key: value for key, _, value in pairs}


def learn_spelling(overrides: list[str], servers: Iterable[str]) -> dict[str, str]:
    """The facts of the contract that these values of RVC_OVERRIDES and EXTRA_MCP_SERVERS show."""
    spaced = any(len(split_overrides(text, " ")) > 1 for text in overrides)
    others = (
        mark for text in overrides for mark in re.findall(rf"([,;|]){_NEXT_OVERRIDE}", _without_quoted_parts(text))
    )
    separator = " " if spaced else most_common(others) or " "
    between_urls = most_common(mark for text in servers for mark in re.findall(rf"\S([,;| ]) *{_NEXT_URL}", text))
    learnt = {"overrides_separator": separator, **({"servers_separator": between_urls} if between_urls else {})}
    pairs = [pair for text in overrides for pair in split_overrides(text, separator).items()]
    for fact, recognises in _RECOGNISERS.items():
        keys = [key for key, value in pairs if recognises(key, value) and key[0] not in "+~"]
        if keys and getattr(Contract(), fact) not in keys:
            learnt[fact] = most_common(keys) or ""
    return learnt


def _without_quoted_parts(text: str) -> str:
    return re.sub(r"\[[^]]*\]?|\{[^}]*\}?|'[^']*'|\"[^\"]*\"", "", text)


def override_settings(overrides: dict[str, str], contract: Contract) -> Settings:
    """The settings that give these overrides, each under its own name where it has one."""
    rest, settings = dict(overrides), Settings()
    if rest.get(contract.planner_key) in PLANNERS:
        settings["planner"] = rest.pop(contract.planner_key)
    if rest.get(contract.planner_model_key):
        settings["planner_model"] = rest.pop(contract.planner_model_key)
    keys = contract.reasoner_keys
    off = [reasoner for reasoner, key in keys.items() if rest.get(key, "").lower() == "false"]
    for reasoner in off:
        del rest[keys[reasoner]]
    if len(off) == len(keys):
        settings["models"] = False
    elif off:
        settings["reasoners"] = dict.fromkeys(off, False)
    return {**settings, "overrides": rest}
