"""The boundary between Ansible and a secret store, for the modules that run on the controller."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from .._base.errors import BrainError
from .._operations.identity.job import HOW_TO_AUTHENTICATE
from .._session.report import Report
from .._settings.identity import DEFAULT_GRACE_DAYS, read_operator_auth
from .options import SEALED, Options, option
from .results import exit_with, failure, result_of
from .sealing import unseal

IDENTITY_OPTIONS = {
    "identities": option(
        "list",
        "Each has a C(name), a C(robot_id) (by default its name), a C(kind) (V(brain) or V(robot)) and a C(state) "
        "(V(present) or V(absent)). Each also takes the keys of an instance's C(identity) setting, such as C(account), "
        "C(site_id), C(shared) and C(robot).",
        elements="dict",
        required=True,
    ),
    "key_dir": option(
        "path",
        "A directory, on the machine where the module runs, to keep a working credential for each identity in. It gets "
        "C(NAME.env), C(keys/NAME/) and C(identities.json). Without it no credential is made. None is ever returned.",
        no_log=False,
    ),
    "owner": option(
        "str",
        "The host that the accounts belong to. An account that records another is refused. Required without "
        "O(key_dir), which otherwise names the machine.",
    ),
    "take_over": option("list", "Identities whose account is to be taken from its owner.", elements="str", default=[]),
    "rotate": option("bool", "Replace the credentials in O(key_dir). Later runs retire the old ones.", default=False),
}
SECRET_OPTIONS = {
    "secrets": option(
        "list",
        "Required. Each has a C(key) such as V(GROQ_API_KEY), a C(value), and one scope: C(robot) or C(site) with an "
        "id, or C(company) set to V(true), which every brain can read. One whose C(state) is V(absent) is deleted.",
        elements="dict",
        no_log=True,
    ),
    "grace_days": option(
        "float", "Google disables a replaced version in the first run after so many days.", default=DEFAULT_GRACE_DAYS
    ),
    "overwrite": option("bool", "Replace a value that someone else wrote, perhaps after a leak.", default=False),
    "sealed": SEALED,
}
GOOGLE_OPTIONS = {
    "project": option("str", "The project's id. Every brain can read all of its unscoped secrets.", required=True),
    "token": option(
        "str",
        "The operator's short-lived access token, from C(gcloud auth print-access-token). Defaults to "
        "E(BINABIK_OPERATOR_TOKEN). No other credential is looked for.",
        no_log=True,
    ),
    "quota_project": option("str", "The project to charge the calls to, where Google asks for one."),
    "url": option("str", "An endpoint for every API in place of Google's own. Plain http works on loopback only."),
}
INFISICAL_OPTIONS = {
    "url": option(
        "str", "The server, such as V(https://eu.infisical.com). Plain http on loopback only.", required=True
    ),
    "project": option("str", "The project's id or slug.", required=True, aliases=["project_id"]),
    "environment": option(
        "str", "Secrets are in this environment's root folder.", default="prod", aliases=["env_slug"]
    ),
    "token": option("str", "The operator's token. With no login in the options, E(INFISICAL_TOKEN).", no_log=True),
    "client_id": option(
        "str",
        "The Universal Auth client id of a machine identity to act as, in place of O(token). With no login in the "
        "options, E(INFISICAL_UNIVERSAL_AUTH_CLIENT_ID).",
        aliases=["universal_auth_client_id"],
    ),
    "client_secret": option(
        "str",
        "Its client secret. With no login in the options, E(INFISICAL_UNIVERSAL_AUTH_CLIENT_SECRET).",
        no_log=True,
        aliases=["universal_auth_client_secret"],
    ),
}
_LOCATION = ("project", "url", "quota_project", "environment", "regions")
_LOGIN = ("token", "client_id", "client_secret")
# Takes the location, the operator's login, the module's parameters, and whether this is check mode.
Converge = Callable[[Mapping[str, Any], Mapping[str, str], Mapping[str, Any], bool], Report]


def run_on_store(options: Options, store: str, converge: Converge) -> None:
    module = AnsibleModule(options.argument_spec(), supports_check_mode=True)
    params = unseal(module.params)
    location = {"store": store, **{name: params[name] for name in _LOCATION if name in params}}
    given = {name: params[name] for name in _LOGIN if params.get(name)}
    try:
        if not (login := given or read_operator_auth(os.environ).get(store)):
            raise BrainError(f"An operator token is needed: give the option token, or {HOW_TO_AUTHENTICATE[store]}")
        result = result_of(converge(location, login, params, module.check_mode))
    except BrainError as error:
        result = failure(error)
    exit_with(module, result)
