"""The controller's half of brain_image and brain_update. Only the controller knows which host is the builder."""

from __future__ import annotations

from typing import Any

from ..module_utils._base.errors import BrainError, suggestion
from ..module_utils._plan.images import reference_of
from ..plugin_utils._action import HostAction


class ActionModule(HostAction):
    def work(self) -> dict[str, Any]:
        sources = self.host.sources
        if sources and sources.builder and sources.builder != self.task_vars["inventory_hostname"]:
            result = self._pull_from(sources.builder)
        else:
            result = self.call(self.module, self.arguments)
        if self.module == "brain_image" and self._task.check_mode and "host" in result.get("lacks", ()) and sources:
            # The host role has only predicted its changes, so nothing can be inspected yet.
            pending = [reference_of(self.host, target) for target in sources.recipes]
            actions = [f"build {reference}: once the host is prepared" for reference in pending]
            return {"changed": True, "pending_images": pending, "actions": actions, "report": actions}
        return result

    def _pull_from(self, builder: str) -> dict[str, Any]:
        if builder not in (known := self.task_vars["groups"]["all"]):
            raise BrainError(
                f"brain_sources.builder: the inventory has no host {builder}; {suggestion(builder, known)}"
            )
        in_run = list(self.task_vars["ansible_play_hosts_all"])
        if builder in in_run and builder not in self.task_vars["ansible_play_hosts"]:
            raise BrainError(f"the builder {builder} failed, so there is no new image to pull")
        later = in_run[in_run.index(self.task_vars["inventory_hostname"]) :]
        if builder in later and builder not in self.task_vars["ansible_play_batch"]:
            raise BrainError(f"the builder {builder} is in a later batch; list it first in the inventory")
        predicted = self.task_vars["hostvars"][builder].get("image_result", {}) if self._task.check_mode else {}
        pending = list(predicted.get("pending_images", ()))
        result = self.call(self.module, {**self.arguments, "builds": False, "pending_images": pending})
        if builder not in in_run and "report" in result:
            result["report"].append(f"Note: The builder {builder} is not in this run, so this is what it last pushed.")
        return result
