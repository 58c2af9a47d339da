"""The controller's half of companion_restore, which moves its archive as brain_restore does."""

from __future__ import annotations

from typing import Any

from ..plugin_utils._companion import CompanionAction
from . import brain_restore


class ActionModule(CompanionAction, brain_restore.ActionModule):
    module = "companion_restore"

    def work(self) -> dict[str, Any]:
        self.arguments["settings"] = self.settings(self.arguments.get("system", ""))
        return super().work()
