"""Keep a new image from a batch of hosts unless every host before it is done."""

from __future__ import annotations

from typing import Any

from ..module_utils._base.errors import BrainError
from ..module_utils._base.text import name_some
from ..plugin_utils._action import ModuleAction


class ActionModule(ModuleAction):
    _requires_connection = False

    def read_arguments(self) -> None:
        self.arguments = {}

    def work(self) -> dict[str, Any]:
        hosts, batch = list(self.task_vars["groups"]["brain_hosts"]), list(self.task_vars["ansible_play_batch"])
        if unfinished := [name for name in hosts[: hosts.index(batch[0])] if self._is_unfinished(name)]:
            left_out = ":".join(f"!{name}" for name in unfinished)
            raise BrainError(
                f"The rollout stops before {name_some(batch)}, since {name_some(unfinished)} failed or could not be "
                f"reached, and so has not tried the new image. Mend that, or go on without: --limit '{left_out}'"
            )
        return {"changed": False}

    def _is_unfinished(self, name: str) -> bool:
        if name in self.task_vars["ansible_play_hosts_all"]:
            return name not in self.task_vars["ansible_play_hosts"]
        # In site, a host that dropped out of the first play is not in this one. One outside --limit has no result.
        result = self.task_vars["hostvars"][name].get("brains_result", {})
        return any(result.get(key) for key in ("failed", "unreachable", "lacks"))
