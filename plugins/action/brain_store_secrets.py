"""Write the declared provider keys, once for the whole inventory, since hosts share projects and group variables."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from functools import cached_property, partial
from typing import Any

from ansible.module_utils.parsing.convert_bool import boolean

from ..module_utils._ansible.options import Options, option
from ..module_utils._ansible.results import result_of
from ..module_utils._operations.identity.provider_keys import (
    Placed,
    SecretsReport,
    place_secrets,
    readers_by_scope,
    write_secrets,
)
from ..module_utils._settings.host import Host
from ..module_utils._settings.identity import Identity, SecretStoreOptions, may_read
from ..plugin_utils._action import HostAction
from ..plugin_utils._credentials import inventory_hosts, operator_auth_of
from ..plugin_utils._variables import plain
from ..plugin_utils._worker import in_fresh_process

OPTIONS = Options(validate=option("bool", "Only refuse what could not be written.", default=False))


class StoreSecretsAction(HostAction):
    _requires_connection = False

    @cached_property
    def hosts(self) -> dict[str, Host]:
        return inventory_hosts(self.task_vars)

    def identities(self, *, present: bool = True) -> list[Identity]:
        instances = (instance for host in self.hosts.values() for instance in host.instances)
        return [instance.identity for instance in instances if instance.identity and instance.present == present]

    def place(self, lists: Mapping[str, object]) -> Placed:
        return place_secrets(lists, self.identities(), self.identities(present=False)) if lists else {}

    def declared(self, hosts: Iterable[str]) -> Placed:
        lists: dict[str, object] = {}
        for name in hosts:
            entries = plain(self.task_vars["hostvars"][name].get("brain_store_secrets"))
            if entries and entries not in lists.values():
                lists[f"{name}/brain_store_secrets"] = entries
        return self.place(lists)

    def to_write(self, *, robots_only: bool) -> Placed:
        """What the play's hosts declare. A value that only absent brains would read is not written again."""
        placed = self.declared(self.task_vars["ansible_play_hosts_all"])
        if not placed:
            return {}
        unread = readers_by_scope(self.identities(present=False)).keys() - readers_by_scope(self.identities()).keys()
        named = (one for one in (*self.identities(), *self.identities(present=False)) if one.name in self.host.only)
        scopes = {scope for scope in readers_by_scope(named) if scope[0] == "robot" or not robots_only}
        return {
            key: secret
            for key, secret in placed.items()
            if (secret.value is None or (secret.scope, secret.scope_id) not in unread)
            and (not self.host.only or (secret.scope, secret.scope_id) in scopes)
        }

    def write(self, placed: Placed, grace_days: float, overwrite: Collection[str], *, check: bool) -> SecretsReport:
        auth = operator_auth_of(self)
        work = partial(write_secrets, placed, auth, check=check, grace_days=grace_days, overwrite=overwrite)
        return in_fresh_process(work) if placed else SecretsReport()

    def result(self, report: SecretsReport, **more: Any) -> dict[str, Any]:
        """`journal` has, by host, the changes to secrets that its brains read, and to those that no brain does."""
        journal: dict[str, list[list[str]]] = {}
        for entry in () if report.check else report.entries:
            readers = [
                name
                for name, host in self.hosts.items()
                if any(
                    one.identity and may_read(entry[0], one.identity.robot_id, one.identity.site_id)
                    for one in host.instances
                )
            ]
            for name in readers or self.hosts:
                journal.setdefault(name, []).append(entry)
        return result_of(report, journal=journal, **more)


class ActionModule(StoreSecretsAction):
    def work(self) -> dict[str, Any]:
        given, stores = self.read(SecretStoreOptions), operator_auth_of(self)
        placed, validate = self.to_write(robots_only=True), boolean(self.arguments.get("validate", False))
        reachable = {key: secret for key, secret in placed.items() if key[0].store in stores}
        check = self._task.check_mode or validate
        report = self.write(reachable, given.store_grace_days, self.host.overwrite, check=check)
        for store in sorted({location.store for location, _ in placed} - stores.keys()):
            report.notes.append(f"the secrets in {store} were not checked, since no operator token was given.")
        return self.result(SecretsReport() if validate else report)
