"""The boundary between Ansible and a secret store, for the modules that run on the controller."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from .._base.errors import BrainError
from .._operations.identity.job import REMEDIES, read_operator_auth
from .._settings.rotation import DEFAULT_GRACE_DAYS
from .results import failure
from .sealing import unseal

if TYPE_CHECKING:
    from ansible.module_utils.basic import AnsibleModule
IDENTITY_OPTIONS = {
    "identities": {"type": "list", "elements": "dict", "required": True},
    "key_dir": {"type": "path", "no_log": False},
    "owner": {"type": "str"},
    "take_over": {"type": "list", "elements": "str", "default": []},
    "rotate": {"type": "bool", "default": False},
}
SECRET_OPTIONS = {
    "secrets": {"type": "list", "elements": "dict", "no_log": True},
    "grace_days": {"type": "float", "default": DEFAULT_GRACE_DAYS},
    "overwrite": {"type": "bool", "default": False},
}
GOOGLE_OPTIONS = {
    "project": {"type": "str", "required": True},
    "token": {"type": "str", "no_log": True},
    "quota_project": {"type": "str"},
    "url": {"type": "str"},
}
INFISICAL_OPTIONS = {
    "url": {"type": "str", "required": True},
    "project": {"type": "str", "required": True, "aliases": ["project_id"]},
    "environment": {"type": "str", "default": "prod", "aliases": ["env_slug"]},
    "token": {"type": "str", "no_log": True},
    "client_id": {"type": "str", "aliases": ["universal_auth_client_id"]},
    "client_secret": {"type": "str", "no_log": True, "aliases": ["universal_auth_client_secret"]},
}
_PLACE = ("project", "url", "quota_project", "environment")
_AUTHORITY = ("token", "client_id", "client_secret")
Converge = Callable[[Mapping[str, Any], Mapping[str, str], Mapping[str, Any], bool], dict[str, Any]]


def run(module: AnsibleModule, store: str, converge: Converge) -> None:
    params = unseal(module.params)
    place = {"store": store, **{name: params[name] for name in _PLACE if name in params}}
    given = {name: params[name] for name in _AUTHORITY if params.get(name)}
    try:
        if not (authority := given or read_operator_auth(os.environ).get(store)):
            raise BrainError(f"An operator token is needed: give the option token, or {REMEDIES[store]}")
        result = converge(place, authority, params, module.check_mode)
    except BrainError as error:
        result = failure(error)
    for notice in result.get("notices", ()):
        module.warn(notice)
    (module.fail_json if result.pop("failed", False) else module.exit_json)(**result)
