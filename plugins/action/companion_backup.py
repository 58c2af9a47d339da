"""The controller's half of companion_backup, which moves its archive as brain_backup does."""

from __future__ import annotations

from typing import Any

from ..plugin_utils._companion import CompanionAction
from . import brain_backup


class ActionModule(CompanionAction, brain_backup.ActionModule):
    module = "companion_backup"

    def work(self) -> dict[str, Any]:
        self.arguments["settings"] = self.settings(self.arguments.get("system", ""))
        return super().work()
