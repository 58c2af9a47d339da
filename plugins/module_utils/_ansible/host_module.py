"""The boundary between Ansible and the engine, for every module that works on a brain host."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

from .._base.errors import BrainError
from .._plan.request import Request
from .._settings.fields import names_of, read_options
from .._settings.host import Host
from .._settings.validate import parse_host
from .options import Options
from .progress import ProgressServer
from .results import exit_with, failure, result_of
from .sealing import unseal

if TYPE_CHECKING:
    from .._session.report import Report

T = TypeVar("T")
HOST_SETTINGS = names_of(Host)
# These apply nothing from the inventory, so its age does not matter.
_ANY_CHECKOUT = ("status", "audit", "doctor", "backup", "hold", "brain_commands", "prepare")
# The module brain_installed puts `params` and `check_mode` here. It runs the host's own copy, without Ansible's code.
validated_arguments: dict[str, Any] = {}


@dataclass(frozen=True)
class Call:
    host: Host
    request: Request
    # The module's own options, and the host's settings as they were given.
    params: Mapping[str, Any]

    def read(self, section: type[T]) -> T:
        return read_options(section, self.params)


Work = Callable[[Call], "Report | dict[str, Any]"]


def run_on_host(options: Options, command: str, work: Work) -> None:
    """Validate the host's settings, do the work, and exit with its report or its error.

    `command` names the run in the host's lock and journal.
    """
    if validated_arguments:
        print(json.dumps(_run(command, work, **validated_arguments), default=list))
        return
    from ansible.module_utils.basic import AnsibleModule

    module = AnsibleModule(options.argument_spec(), supports_check_mode=True)
    exit_with(module, _run(command, work, module.params, check_mode=module.check_mode))


def _run(command: str, work: Work, params: dict[str, Any], *, check_mode: bool) -> dict[str, Any]:
    params = unseal(params)
    facts = params.pop("run", {})
    request = Request(
        check=check_mode,
        who=facts.get("who", ""),
        command=command,
        more_hosts=facts.get("more_hosts", False),
        progress=ProgressServer(facts.get("progress", "")),
    )
    request = replace(request, run=facts.get("id", request.run))
    try:
        call = Call(parse_host({name: params.get(name) for name in HOST_SETTINGS}), request, params)
        if facts.get("checkout") and command not in _ANY_CHECKOUT:
            return _guarded(call, work, facts)
        return _result(work(call))
    except BrainError as error:
        return failure(error)


def _result(done: Report | dict[str, Any]) -> dict[str, Any]:
    return done if isinstance(done, dict) else result_of(done)


def _guarded(call: Call, work: Work, facts: Mapping[str, Any]) -> dict[str, Any]:
    """Do the work, unless it would change the host from an older checkout of the inventory."""
    # The controller loads this file too, and needs neither.
    from .._session.prerequisites import layout_of
    from .._state.checkout import Checkout, CheckoutGuard

    checkout = Checkout(**facts["checkout"])
    guard = CheckoutGuard(lambda: layout_of(call.host), checkout, allow_older=facts["allow_older"])
    who, command = call.request.who, call.request.command
    request = replace(call.request, commit=checkout.name, before_changes=lambda: guard.admit(who, command))
    result = _result(work(replace(call, request=request)))
    # What the roles do next includes writing to the secret store, which happens on the controller.
    if (request.check and result.get("changed")) or result.get("lacks", {}).keys() - {"host", "batch"}:
        guard.refuse_if_older()
    return result
