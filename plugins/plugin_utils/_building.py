"""The controller's half of the modules that build: it alone knows which host is the builder."""

from __future__ import annotations

from typing import Any

from ..module_utils._base.errors import BrainError, suggestion
from ._action import HostAction


class BuildingAction(HostAction):
    def work(self) -> dict[str, Any]:
        own_name, builder = self.task_vars["inventory_hostname"], self.host.sources and self.host.sources.builder
        if not builder or builder == own_name:
            return self.call(self.module, self.arguments)
        if builder not in (known := self.task_vars["groups"]["all"]):
            raise BrainError(
                f"brain_sources.builder: the inventory has no host {builder}; {suggestion(builder, known)}"
            )
        in_run = list(self.task_vars["ansible_play_hosts_all"])
        if builder in in_run and builder not in self.task_vars["ansible_play_hosts"]:
            raise BrainError(f"the builder {builder} failed, so there is no new image to pull")
        if builder in in_run[in_run.index(own_name) :] and builder not in self.task_vars["ansible_play_batch"]:
            raise BrainError(f"the builder {builder} is in a later batch; list it first in the inventory")
        predicted = self.task_vars["hostvars"][builder].get("image_result", {}) if self._task.check_mode else {}
        pending = list(predicted.get("pending_images", ()))
        result = self.call(self.module, {**self.arguments, "builds": False, "pending_images": pending})
        if builder not in in_run and "report" in result:
            result["report"].append(f"Note: The builder {builder} is not in this run, so this is what it last pushed.")
        return result
