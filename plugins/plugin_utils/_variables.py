"""Read the inventory's `brain_*` variables as plain Python data."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from typing import Any

from ansible.parsing.vault import EncryptedString

from ..module_utils._ansible.host_module import HOST_SETTINGS
from ..module_utils._base.errors import BrainError, Fault

MAX_DEPTH = 32
MAX_VALUES = 500_000


def plain(value: Any) -> Any:
    """Resolve Ansible's lazy containers and vaulted strings. A date stays one, for the validation to refuse."""
    budget = iter(range(MAX_VALUES))

    def convert(item: Any, depth: int) -> Any:
        if depth > MAX_DEPTH or next(budget, None) is None:
            raise BrainError(f"a brain_ variable is over the limit of {MAX_DEPTH} levels or {MAX_VALUES} values")
        if isinstance(item, str | EncryptedString):
            return "".join(str(item))
        if isinstance(item, Mapping):
            return {convert(key, depth): convert(inner, depth + 1) for key, inner in item.items()}
        if isinstance(item, list | tuple):
            return [convert(inner, depth + 1) for inner in item]
        return item

    return convert(value, 0)


def brain_variables(variables: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """The value of each `brain_<name>` that one host's `hostvars` define."""
    return {name: plain(variables[f"brain_{name}"]) for name in names if f"brain_{name}" in variables}


def misspelt(variables: Iterable[str]) -> Iterator[Fault]:
    """People keep variables of their own under `brain_`, so only a near miss of one of ours is a fault."""
    for variable in variables:
        name = variable.removeprefix("brain_")
        if name != variable and name not in HOST_SETTINGS and (near := get_close_matches(name, HOST_SETTINGS, 1, 0.85)):
            yield Fault("", variable, f"unknown variable; did you mean brain_{near[0]}?")
