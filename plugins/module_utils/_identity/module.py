"""The boundary between Ansible and a store, for the modules that run on the controller."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from .._errors import BrainError
from .._results import failure
from .._sealing import unseal
from .authority import REMEDIES, operator_authority

if TYPE_CHECKING:
    from ansible.module_utils.basic import AnsibleModule

_PLACE = ("project", "url", "quota_project", "environment")
_AUTHORITY = ("token", "client_id", "client_secret")

Converge = Callable[[Mapping[str, Any], Mapping[str, str], Mapping[str, Any], bool], dict[str, Any]]


def run(module: AnsibleModule, store: str, converge: Converge) -> None:
    params = unseal(module.params)
    place = {"store": store, **{name: params[name] for name in _PLACE if name in params}}
    given = {name: params[name] for name in _AUTHORITY if params.get(name)}
    try:
        if not (authority := given or operator_authority(os.environ).get(store)):
            raise BrainError(f"An operator token is needed: give the option token, or {REMEDIES[store]}")
        result = converge(place, authority, params, module.check_mode)
    except BrainError as error:
        result = failure(error)
    for notice in result.get("notices", ()):
        module.warn(notice)
    (module.fail_json if result.pop("failed", False) else module.exit_json)(**result)
