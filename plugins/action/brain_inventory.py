"""Validate every host of the play on the controller, before any of them is contacted."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ansible import context
from ansible.parsing.splitter import parse_kv
from ansible.parsing.utils.yaml import from_yaml

from ..module_utils._ansible.host_module import HOST_SETTINGS
from ..module_utils._ansible.options import Options, option
from ..module_utils._base.errors import BrainError, Fault, Refused, suggestion
from ..module_utils._settings.contract import MEMORY
from ..module_utils._settings.host import Host
from ..module_utils._settings.identity import identity_conflicts
from ..module_utils._settings.validate import parse_host
from ..module_utils._settings.variables import RunOptions
from ..plugin_utils._action import ModuleAction
from ..plugin_utils._ignored import ignored_arguments, misspelt, names_in_templates
from ..plugin_utils._variables import brain_variables, playbooks_in_run

_ALWAYS_READ = {f"brain_{name}" for name in HOST_SETTINGS}
OPTIONS = Options(
    allow_unlisted=option("bool", "Let C(brain_only) name brains that the inventory does not list.", default=False)
)


class ActionModule(ModuleAction):
    _requires_connection = False

    def read_arguments(self) -> None:
        self.arguments = self.validate_argument_spec(OPTIONS.argument_spec())[1]

    def work(self) -> dict[str, Any]:
        hosts: dict[str, Host] = {}
        faults = self._command_line_faults()
        refused = {fault.key for fault in faults}
        for name in self.task_vars["ansible_play_hosts_all"]:
            variables = self.task_vars["hostvars"][name]
            unknown = [each for each in variables if each.startswith("brain_") and each not in _ALWAYS_READ]
            found = (
                [fault for fault in misspelt(set(unknown) - refused) if fault.key not in self._helpers]
                if unknown
                else []
            )
            try:
                hosts[name] = parse_host(brain_variables(variables, HOST_SETTINGS))
            except Refused as refusal:
                found += refusal.faults
            except BrainError as error:
                found.append(Fault("", "", str(error)))
            faults += [replace(fault, subject=f"{name}/{fault.subject}".rstrip("/")) for fault in found]
        if faults := faults or _across_hosts(hosts, unlisted=self.arguments["allow_unlisted"]):
            raise Refused(faults)
        return {"changed": False}

    @cached_property
    def _helpers(self) -> set[str]:
        hostvars = self.task_vars["hostvars"]
        return {word for host in self.task_vars["groups"]["all"] for word in names_in_templates(hostvars.raw_get(host))}

    def _command_line_faults(self) -> list[Fault]:
        faults = []
        try:
            fails_on_changes = self.read(RunOptions).fail_on_changes
        except Refused as refusal:
            faults, fails_on_changes = refusal.faults, False
        if not (playbooks := playbooks_in_run()) or not (arguments := context.CLIARGS.get("extra_vars")):
            return faults
        # A pipe cannot be read a second time.
        paths = [Path(each[1:]).expanduser().absolute() for each in arguments if each.startswith("@")]
        files = [self._loader.load_from_file(str(path)) or {} for path in paths if path.is_file()]
        typed = [name for each in arguments if not each.startswith("@") for name in _names_in(each)]
        faults += [fault for fault in ignored_arguments(typed, files, playbooks) if fault.key not in self._helpers]
        if fails_on_changes and "brain_fail_on_changes" in typed and not self._task.check_mode:
            faults.append(Fault("", "brain_fail_on_changes", "applies to a dry run; add --check"))
        return faults


def _names_in(argument: str) -> list[str]:
    """The variables that one `-e` sets."""
    return list(from_yaml(argument) if argument.startswith("{") else parse_kv(argument))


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
