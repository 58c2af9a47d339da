"""Read the inventory's `brain_*` variables as plain Python data."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ansible import context
from ansible.parsing.vault import EncryptedString

from ..module_utils._base.errors import BrainError, Fault, Refused
from ..module_utils._settings.fields import Setting, settings_of
from ..module_utils._settings.host import Host

_PLAYBOOKS = Path(__file__).resolve().parents[2] / "playbooks"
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


def from_json(setting: Setting, value: Any) -> Any:
    """An INI inventory and `-e name=value` leave a list or a mapping as the text of its JSON."""
    if setting.is_scalar or not isinstance(value, str) or not value.lstrip().startswith(("[", "{")):
        return value
    try:
        return plain(json.loads(value))
    except (ValueError, RecursionError) as error:
        where = f" ({error.msg} at character {error.pos + 1})" if isinstance(error, json.JSONDecodeError) else ""
        problem = f"is text that is not valid JSON{where}; in an INI file or with -e, put JSON in single quotes"
        raise Refused([Fault("", setting.variable, problem)]) from None


def brain_variables(variables: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """Those of the named host settings that one host's `hostvars` define."""
    named = set(names)
    wanted = (each for each in settings_of(Host) if each.name in named and each.variable in variables)
    return {each.name: from_json(each, plain(variables[each.variable])) for each in wanted}


def playbooks_in_run() -> set[str]:
    """The playbooks on the command line. Empty unless all are the collection's: any other may read any variable."""
    names = set()
    for given in context.CLIARGS.get("args") or ():
        path = Path(given).resolve()
        if given.startswith("binabik.brain.") and not path.exists():
            names.add(given.rpartition(".")[2])
        elif path.is_relative_to(_PLAYBOOKS):
            names.add(path.stem)
        else:
            return set()
    return names
