"""The controller's half of companion_info."""

from __future__ import annotations

from typing import Any

from ..plugin_utils._companion import CompanionAction


class ActionModule(CompanionAction):
    def work(self) -> dict[str, Any]:
        if "settings" not in self.arguments:
            self.arguments["settings"] = {system: self.settings(system) for system in self.arguments.get("systems", ())}
        return super().work()
