"""The controller's half of brain_image."""

from __future__ import annotations

from typing import Any

from ..module_utils._plan.images import reference_of
from ..plugin_utils._building import BuildingAction


class ActionModule(BuildingAction):
    module = "brain_image"

    def work(self) -> dict[str, Any]:
        result = super().work()
        if self._task.check_mode and "host" in result.get("lacks", ()) and self.host.sources:
            # The host role has only predicted its changes, so nothing can be looked at.
            pending = [reference_of(self.host, target) for target in self.host.sources.recipes]
            actions = [f"build {reference}: once the host is prepared" for reference in pending]
            return {"changed": True, "pending_images": pending, "actions": actions, "report": actions}
        return result
