"""The controller's half of the modules for companion memory systems."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from difflib import get_close_matches
from typing import Any

from ..module_utils._base.errors import BrainError, suggestion
from ..module_utils._operations.companions.systems import SETTINGS
from ..module_utils._settings.companions import SYSTEMS
from ..module_utils._settings.fields import names_of
from ._action import HostAction
from ._variables import plain


def declared(system: str, variables: Mapping[str, Any], resolve: Callable[[Any], Any]) -> dict[str, Any]:
    """A system's settings from the variables `<system>_<name>`. Raises `Refused`, for near misses of a name too."""
    if system not in SYSTEMS:
        raise BrainError(f"there is no system {system}; {suggestion(system, SYSTEMS)}")
    known = names_of(SETTINGS[system].Settings)
    names = (name.removeprefix(f"{system}_") for name in variables if name.startswith(f"{system}_"))
    found = {
        name: plain(resolve(variables[f"{system}_{name}"])) for name in names if get_close_matches(name, known, 1, 0.8)
    }
    SETTINGS[system].parse(found)
    return found


class CompanionAction(HostAction):
    def settings(self, system: str) -> Any:
        given = self.arguments.get("settings")
        return declared(system, self.task_vars, self._templar.template) if given is None else given


class ArchiveAction(CompanionAction):
    """For the modules that take a `system`. It comes before the brains' own action, which moves the archive."""

    def work(self) -> dict[str, Any]:
        self.arguments["settings"] = self.settings(self.arguments.get("system", ""))
        return super().work()
