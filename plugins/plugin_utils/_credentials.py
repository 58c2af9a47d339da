"""What action plugins need for identities: the operator's logins, and access to the host's credentials."""

from __future__ import annotations

import os
import secrets
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any, ClassVar

from ..module_utils._ansible.host_module import HOST_SETTINGS
from ..module_utils._ansible.sealing import unmask_reply
from ..module_utils._base.errors import BrainError, Refused
from ..module_utils._settings.host import Host
from ..module_utils._settings.identity import OperatorOptions, read_operator_auth
from ..module_utils._settings.validate import parse_host
from ._action import HostAction
from ._variables import brain_variables


class HostUnprepared(BrainError):
    """The `host` role has to run first."""


def operator_auth_of(action: HostAction) -> dict[str, dict[str, str]]:
    return read_operator_auth(os.environ, action.read(OperatorOptions))


def wants_provisioning(host: Host, stores: Collection[str]) -> bool:
    """Whether an operator who can sign in to these secret stores has anything to do here."""
    return any(one.identity and one.identity.store in stores and host.selects(one.name) for one in host.instances)


def inventory_hosts(task_vars: Mapping[str, Any]) -> dict[str, Host]:
    """Every brain host's settings but its secrets, those that --limit leaves out too."""
    names = dict.fromkeys([*task_vars["ansible_play_hosts_all"], *task_vars["groups"].get("brain_hosts", [])])
    hosts, public = {}, [one for one in HOST_SETTINGS if "secret" not in one]
    for name in names:
        # A host's faults are reported by the runs that include it.
        with suppress(Refused):
            hosts[name] = parse_host(brain_variables(task_vars["hostvars"][name], public))
    return hosts


def robot_ids_of(hosts: Iterable[Host]) -> set[str]:
    """The robots that have a brain, as far as the inventory alone tells."""
    instances = (instance for host in hosts for instance in host.present)
    return {instance.robot_id or (instance.robot or "").partition(".")[0] for instance in instances} - {""}


class CredentialAction(HostAction):
    """An action whose `ask` serves a `RemoteStorage`."""

    internal: ClassVar[tuple[str, ...]] = ("question",)

    def ask(self, question: dict[str, Any]) -> Any:
        pad = secrets.token_hex(32)
        settings = {name: value for name, value in self.arguments.items() if name in (*HOST_SETTINGS, "rotate")}
        result = self.call("brain_identity", {**settings, "question": {**question, "pad": pad}})
        if result.get("failed"):
            message = str(result.get("msg", "the host did not answer"))
            raise HostUnprepared(message) if result.get("lacks") else BrainError(message)
        return unmask_reply(result["answer"], pad)


def identity_arguments(action: HostAction) -> dict[str, Any]:
    """What brain_host's planner is told: which stores the operator can reach, and whether that is still to be done."""
    stores = sorted(operator_auth_of(action))
    has_work = wants_provisioning(action.host, stores) or bool(stores and action.task_vars.get("brain_store_secrets"))
    return {"stores": stores, "provision_first": has_work and bool(action.arguments.get("report_lacks"))}
