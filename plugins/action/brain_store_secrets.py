"""Write the declared provider keys, once for the whole inventory, since hosts share projects and group variables."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from ..module_utils._ansible.host_module import HOST_SETTINGS
from ..module_utils._ansible.results import result_of
from ..module_utils._base.errors import Refused
from ..module_utils._operations.identity.provider_keys import Placed, SecretsReport, place_secrets, write_secrets
from ..module_utils._settings.identity import Identity, SecretStoreOptions
from ..module_utils._settings.validate import parse_host
from ..plugin_utils._action import HostAction
from ..plugin_utils._credentials import operator_auth_of
from ..plugin_utils._variables import brain_variables, plain
from ..plugin_utils._worker import in_fresh_process


class StoreSecretsAction(HostAction):
    _requires_connection = False

    @property
    def all_hosts(self) -> list[str]:
        """Those that --limit leaves out too."""
        listed = self.task_vars["groups"].get("brain_hosts", [])
        return list(dict.fromkeys([*self.task_vars["ansible_play_hosts_all"], *listed]))

    def identities(self) -> list[Identity]:
        found, public = [], [one for one in HOST_SETTINGS if "secret" not in one]
        for name in self.all_hosts:
            # A host's faults are reported by the runs that include it.
            with suppress(Refused):
                host = parse_host(brain_variables(self.task_vars["hostvars"][name], public))
                found += [instance.identity for instance in host.present if instance.identity]
        return found

    def declared(self, hosts: Iterable[str]) -> Placed:
        lists: dict[str, object] = {}
        for name in hosts:
            entries = plain(self.task_vars["hostvars"][name].get("brain_store_secrets"))
            if entries and entries not in lists.values():
                lists[f"{name}/brain_store_secrets"] = entries
        return place_secrets(lists, self.identities()) if lists else {}

    def write(self, placed: Placed, grace_days: float, overwrite: Collection[str]) -> SecretsReport:
        auth, check = operator_auth_of(self), self._task.check_mode
        work = partial(write_secrets, placed, auth, check=check, grace_days=grace_days, overwrite=overwrite)
        return in_fresh_process(work) if placed else SecretsReport()


class ActionModule(StoreSecretsAction):
    def work(self) -> dict[str, Any]:
        given, stores = self.read(SecretStoreOptions), operator_auth_of(self)
        placed = self.declared(self.task_vars["ansible_play_hosts_all"])
        if placed and self.host.only:
            named = {("robot", one.robot_id) for one in self.identities() if one.name in self.host.only}
            placed = {key: secret for key, secret in placed.items() if (secret.scope, secret.scope_id) in named}
        reachable = {key: secret for key, secret in placed.items() if key[0].store in stores}
        report = self.write(reachable, given.store_grace_days, self.host.overwrite)
        for store in sorted({location.store for location, _ in placed} - stores.keys()):
            report.notes.append(f"the secrets in {store} were not checked, since no operator token was given.")
        return result_of(report)
