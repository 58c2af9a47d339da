"""Validate every host of the play on the controller, before any of them is contacted."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._ansible.host_module import HOST_SETTINGS
from ..module_utils._ansible.options import Options, option
from ..module_utils._base.errors import BrainError, Fault, Refused, suggestion
from ..module_utils._settings.contract import MEMORY
from ..module_utils._settings.host import Host
from ..module_utils._settings.identity import identity_conflicts
from ..module_utils._settings.validate import parse_host
from ..plugin_utils._variables import brain_variables, misspelt

OPTIONS = Options(
    allow_unlisted=option("bool", "Let C(brain_only) name brains that the inventory does not list.", default=False)
)


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        task_vars = task_vars or {}
        hosts: dict[str, Host] = {}
        faults: list[Fault] = []
        for name in task_vars["ansible_play_hosts_all"]:
            variables = task_vars["hostvars"][name]
            found = list(misspelt(variables))
            try:
                hosts[name] = parse_host(brain_variables(variables, HOST_SETTINGS))
            except Refused as refusal:
                found += refusal.faults
            except BrainError as error:
                found.append(Fault("", "", str(error)))
            faults += [replace(fault, subject=f"{name}/{fault.subject}".rstrip("/")) for fault in found]
        if not faults:
            faults = _across_hosts(hosts, unlisted=self._task.args.get("allow_unlisted", False))
        if faults:
            return {"failed": True, "msg": str(Refused(faults))}
        return {"changed": False}


def _across_hosts(hosts: dict[str, Host], *, unlisted: bool) -> list[Fault]:
    known = {MEMORY, *(instance.name for host in hosts.values() for instance in host.instances)}
    unknown = sorted({name for host in hosts.values() for name in host.only} - known) if not unlisted else []
    faults = [Fault("", "brain_only", f"no host in this run has {name}; {suggestion(name, known)}") for name in unknown]
    identities = {
        f"{name}/{instance.name}": instance.identity
        for name, host in hosts.items()
        for instance in host.present
        if instance.identity
    }
    return faults + identity_conflicts(identities)
