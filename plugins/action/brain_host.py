"""The controller's half of brain_host. It also keeps the host's brainctl at the controller's version."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ..module_utils._ansible.results import result_of
from ..module_utils._base.text import name_some
from ..module_utils._operations.install.stamp import stamp_of
from ..module_utils._plan.request import Request
from ..module_utils._settings.commands import InstallOptions
from ..plugin_utils._action import HostAction, sources
from ..plugin_utils._credentials import identity_arguments


def install_commands(action: HostAction) -> dict[str, Any]:
    from ..module_utils._operations.install.install import pack  # It loads the engine, which most runs do not need.

    bin_dir = action.read(InstallOptions).bin_dir
    return action.call("brain_commands", {**action.host.declared, "bin_dir": bin_dir, "bundle": pack(sources())})


class ActionModule(HostAction):
    internal = ("stores", "provision_first")

    def work(self) -> dict[str, Any]:
        self.arguments.update(identity_arguments(self))
        result = super().work()
        # The facts hold the interpreter that Ansible has found.
        missing, facts = result.get("lacks"), {"ansible_facts": result.get("ansible_facts", {})}
        # Recovery comes before the plan, so it is done even if the deploy has to wait, and no later call reports it.
        recovered = [] if self._task.check_mode else result.get("actions", [])
        warnings = result.get("warnings", []) if recovered else []
        waiting = {"changed": bool(recovered), "report": recovered, "warnings": warnings, **facts}
        if missing and "batch" in missing:
            line = f"{name_some(missing['batch'])}: the new image waits for this host's batch"
            return {**waiting, "lacks": {}, "awaits_batch": missing["batch"], "report": [*recovered, line]}
        if missing and self.arguments.get("report_lacks"):
            # The roles that supply them come next, and then another call.
            return {**waiting, "lacks": missing}
        if missing and self._task.check_mode and "instances" not in result:
            return self._plan_for_an_empty_host(missing)
        installed = result.pop("commands", None)
        if installed not in (None, stamp_of(sources(), self.read(InstallOptions).bin_dir)):
            self._install_commands(result, "another version is there" if installed else "not set up yet")
        return result

    def _plan_for_an_empty_host(self, missing: dict[str, list[str]]) -> dict[str, Any]:
        from ..module_utils._deploy.converge import preview_empty_host  # Loading the planner costs every run 50 ms.

        host = replace(self.host, user=self.host.user or self._play_context.remote_user)
        report = preview_empty_host(host, Request(check=True))
        return result_of(
            replace(report, missing_prerequisites=missing, notes=report.notes + report.warnings, warnings=[])
        )

    def _install_commands(self, result: dict[str, Any], cause: str) -> None:
        """Adds what it did to `result`. A failure here does not fail the deploy."""
        done = install_commands(self)
        result["warnings"] = [*result.get("warnings", ()), *done.get("warnings", ())]
        if done.get("failed"):
            result["warnings"].append(f"brainctl was not installed: {done.get('msg')}")
        elif done.get("changed"):
            line = f"install {done['path']}: {cause}"
            result.update(changed=True, actions=[*result["actions"], line], report=[line, *result["report"]])
            result["diff"] = {"prepared": "\n".join([*result["actions"], ""])}
