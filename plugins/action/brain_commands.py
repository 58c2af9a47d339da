"""The controller's half of brain_commands."""

from __future__ import annotations

from typing import Any

from ..plugin_utils._action import HostAction
from .brain_host import install_commands


class ActionModule(HostAction):
    def work(self) -> dict[str, Any]:
        result = install_commands(self)
        if result.get("lacks") and self._task.check_mode:
            # The real run prepares the host first.
            return {"changed": True, "actions": ["install brainctl and provision-identity"]}
        return result
