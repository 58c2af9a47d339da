"""The controller's half of brain_host."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ..module_utils._ansible.results import result_of
from ..module_utils._plan.request import Request
from ..plugin_utils._action import HostAction
from ..plugin_utils._commands import refresh_commands
from ..plugin_utils._credentials import identity_arguments


class ActionModule(HostAction):
    internal = ("stores", "provision_first")

    def work(self) -> dict[str, Any]:
        self.arguments.update(identity_arguments(self))
        result = super().work()
        missing_prerequisites = result.get("lacks")
        if missing_prerequisites and self.arguments.get("report_lacks"):
            # The roles that supply them come next, and then another call.
            return {"changed": False, "lacks": missing_prerequisites, "ansible_facts": result.get("ansible_facts", {})}
        if missing_prerequisites and self._task.check_mode and "instances" not in result:
            from ..module_utils._deploy.converge import preview_empty_host  # Loading the planner costs every run 50 ms.

            report = preview_empty_host(
                replace(self.host, user=self.host.user or self._play_context.remote_user), Request(check=True)
            )
            report.missing_prerequisites = missing_prerequisites
            report.notes += report.warnings
            result = result_of(report)
            del result["warnings"]
        refresh_commands(self, result)
        return result
