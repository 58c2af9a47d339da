"""Provider keys are written once for the whole inventory, since hosts share projects and group variables."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from ..module_utils._ansible.host_module import HOST_SETTINGS
from ..module_utils._base.clock import DAY
from ..module_utils._base.errors import Refused
from ..module_utils._operations.identity import remote
from ..module_utils._operations.identity.provider_keys import Placed, place_secrets
from ..module_utils._operations.identity.results import changed
from ..module_utils._secret_backends.interface import Location, Secret
from ..module_utils._settings.identity import Identity
from ..module_utils._settings.validate import parse_host
from ._action import HostAction
from ._credentials import authority_of
from ._variables import brain_variables, plain
from ._worker import in_fresh_process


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

    def write(self, placed: Placed, grace_days: float, overwrite: Callable[[Secret], bool]) -> dict[str, Any]:
        batches: dict[tuple[Location, bool], list[dict[str, Any]]] = {}
        for (location, _), secret in placed.items():
            batches.setdefault((location, overwrite(secret)), []).append(asdict(secret))
        request = {
            "batches": [
                {"location": asdict(location), "overwrite": overwrites, "secrets": secrets}
                for (location, overwrites), secrets in batches.items()
            ],
            "authority": authority_of(self),
            "check": self._task.check_mode,
            "grace": grace_days * DAY,
        }
        results = in_fresh_process(remote.write_secrets, request) if batches else []
        changes = [change for result in results for change in result["changes"]]
        replaced = [result["id"] for result in results if result["replaced"]]
        steps = [
            f"To do: once the brains have read the new {one}, revoke the old key at its provider." for one in replaced
        ]
        return {**changed(changes), "replaced": replaced, "report": [*changes, *steps]}
