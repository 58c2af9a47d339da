"""An instance's `identity:` mapping, the variables for secret stores, and the secrets that an identity may read."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import MISSING, dataclass, replace
from typing import Any

from .._base.errors import Fault, suggestion
from . import values
from .fields import Invalid, accepts, names_of, read_settings, section_of, setting

DEFAULT_GRACE_DAYS = 7
MOST_SECRETS = 5000
# By secret store: the keys of `identity` that the other store does not have.
_OWN_KEYS = {
    "google": ("credential", "impersonator", "quota_project", "regions"),
    "infisical": ("environment", "isolation"),
}
_INFISICAL_VARIABLES = {
    "token": "INFISICAL_TOKEN",
    "client_id": "INFISICAL_UNIVERSAL_AUTH_CLIENT_ID",
    "client_secret": "INFISICAL_UNIVERSAL_AUTH_CLIENT_SECRET",
}
_LOOPBACK = r"(localhost|127(\.\d{1,3}){3}|\[::1\])"
_PROJECT_ID = (r"([a-z0-9.-]+:)?[a-z][-a-z0-9]{4,28}[a-z0-9]", "a project id such as acme-dev, not its number or name")
_SHAPES = {
    "google": {
        "project": _PROJECT_ID,
        "quota_project": _PROJECT_ID,
        "regions": (r"([a-z]+(-[a-z]+)+\d+(,|$))*", "a list of regions such as europe-west3"),
        "account": (r"[a-z][-a-z0-9]{4,28}[a-z0-9]", "6 to 30 lower-case letters, digits and inner hyphens"),
        "url": (rf"(https://[A-Za-z0-9.-]+|http://{_LOOPBACK})(:\d+)?", "https://HOST[:PORT], or http on loopback"),
        "impersonator": (
            r"(user|group|serviceAccount):[\w.+-]+@[\w.-]+",
            "user:EMAIL, group:EMAIL or serviceAccount:EMAIL",
        ),
    },
    "infisical": {
        "project": (r"[A-Za-z0-9][\w-]{0,63}", "a project's id or slug"),
        "account": (r"[A-Za-z0-9][\w-]{0,63}", "up to 64 letters, digits, hyphens and underscores"),
        "url": (
            rf"(https://[\w.:\[\]-]+|http://{_LOOPBACK}(:\d+)?)(/[\w./-]*)?",
            "the server's address, such as https://eu.infisical.com; plain http only on loopback",
        ),
        "environment": (r"[a-z0-9][a-z0-9-]{0,63}", "an environment's slug, such as prod"),
    },
}


@accepts(type="boolean")
def _switch(raw: object) -> bool:
    if not isinstance(raw, bool):
        raise Invalid("must be true or false")
    return raw


@accepts(type="string")
def _token(raw: object) -> str:
    """A command's output often ends with a newline."""
    if not isinstance(raw, str):
        raise Invalid("must be text")
    return raw.strip()


@accepts(type="array")
def secret_entries(raw: object) -> list[Any]:
    """The entries themselves are checked once it is known which identities read them."""
    if not isinstance(raw, list) or len(raw) > MOST_SECRETS:
        raise Invalid(f"must be a list of at most {MOST_SECRETS} secrets")
    return raw


@dataclass(frozen=True)
class IdentitySettings:
    """The `identity:` mapping as it is written. `parse_identity` adds the rules of each secret store."""

    store: str = setting(values.one_of("google", "infisical"), "The secret store.", MISSING)
    project: str = setting(values.text, "The project's id, or its slug in Infisical.", MISSING)
    site_id: str | None = setting(values.text, "Also grant this site's secrets.")
    account: str | None = setting(
        values.text,
        "The account's name, by default `brain-<name>`, which is never shortened to fit. Google: 6 to 30 lower-case "
        "letters, digits and hyphens. Infisical: up to 64 letters, digits, `-` and `_`, unique in the organisation.",
    )
    shared: bool = setting(_switch, "Brains with one robot id read the same secrets, so each must set this.", False)
    robot: bool = setting(_switch, "Also give the robot an account with the same grant.", False)
    robot_account: str | None = setting(
        values.text, "The robot's account, by default `robot-<robot id>`. Setting it implies `robot`."
    )
    url: str | None = setting(
        values.text,
        "Infisical: the server, required, and `https` except on loopback. Google: another endpoint for all three APIs.",
    )
    credential: str = setting(values.one_of("key", "vm"), "Google: a key file, or the VM's own account.", "key")
    impersonator: str | None = setting(values.text, "Google: who may act as the account where keys are forbidden.")
    quota_project: str | None = setting(values.text, "Google: the project to charge the operator's calls to.")
    regions: tuple[str, ...] = setting(
        values.names, "Google: where new provider keys are kept, if policy forbids global replication.", tuple
    )
    environment: str = setting(values.text, "Infisical: the environment. Secrets are in its root folder.", "prod")
    isolation: str = setting(
        values.one_of("auto", "privilege", "role", "project"), "Infisical: how access is confined.", "auto"
    )


@dataclass(frozen=True)
class InfisicalAuth:
    token: str | None = setting(_token, "An access token.")
    client_id: str | None = setting(_token, "The Universal Auth client id of a machine identity, in place of a token.")
    client_secret: str | None = setting(_token, "Its client secret.")


@dataclass(frozen=True, repr=False)
class OperatorOptions:
    """The operator's logins for the secret stores, which stay on the controller."""

    PLAYBOOKS = ("site", "update", "rotate", "audit", "offboard", "doctor")

    operator_token: str | None = setting(
        _token, "The operator's access token for Google. By default `BINABIK_OPERATOR_TOKEN` in the environment."
    )
    infisical_auth: InfisicalAuth | None = setting(
        section_of(InfisicalAuth),
        "The operator's login for Infisical. By default `INFISICAL_TOKEN` in the environment, or "
        "`INFISICAL_UNIVERSAL_AUTH_CLIENT_ID` and `INFISICAL_UNIVERSAL_AUTH_CLIENT_SECRET`.",
    )


@dataclass(frozen=True, repr=False)
class SecretStoreOptions:
    """Secret stores."""

    PLAYBOOKS = ("site", "update", "rotate")

    store_secrets: list[Any] = setting(
        secret_entries,
        "Provider keys to keep in the secret store. Each has a `key`, one of `robot`, `site` and `company: true`, and "
        "a `value` or `state: absent`.",
        list,
    )
    store_grace_days: float = setting(
        values.number(0, 3650), "Days for which a provider key's replaced version stays enabled.", DEFAULT_GRACE_DAYS
    )
    identity_take_over: tuple[str, ...] = setting(
        values.names, "Instances whose account is to be taken over from another host.", tuple
    )


@dataclass(frozen=True)
class Identity:
    """One account in a secret store: a brain's or, with kind `robot`, its robot's. An empty one is false."""

    # A host's state has either none of these or all.
    MAY_BE_EMPTY = True
    ALWAYS_STORED = (
        *("name", "robot_id", "store", "project", "account", "kind", "url", "site_id", "shared", "robot_account"),
        *("credential", "impersonator", "quota_project", "environment", "isolation"),
    )

    name: str = ""
    robot_id: str = ""
    store: str = ""
    project: str = ""
    account: str = ""
    kind: str = "brain"
    url: str = ""
    site_id: str = ""
    shared: bool = False
    robot_account: str = ""
    credential: str = "key"
    impersonator: str = ""
    quota_project: str = ""
    # Separated by commas.
    regions: str = ""
    environment: str = "prod"
    isolation: str = "auto"

    def damaged_fields(self) -> Iterator[str]:
        if self.store not in _OWN_KEYS and self != Identity():
            yield "store"

    def __bool__(self) -> bool:
        return bool(self.store)

    @property
    def address(self) -> str:
        """Names the account among those of every store and project."""
        # An Infisical identity belongs to the organisation, and stays the same one when its project changes.
        project = "" if self.store == "infisical" else self.project
        return "/".join(part for part in (self.store, self.url, project, self.account) if part)

    def principals(self) -> list[Identity]:
        """This identity, and its robot's if one was asked for."""
        if not self.robot_account:
            return [self]
        return [self, replace(self, kind="robot", account=self.robot_account, robot_account="", credential="key")]


def read_operator_auth(environ: Mapping[str, str], options: OperatorOptions | None = None) -> dict[str, dict[str, str]]:
    """Variables win over the environment. A store for which the operator gave nothing is left out."""
    options = options or OperatorOptions()
    infisical = vars(options.infisical_auth) if options.infisical_auth else {}
    if not any(infisical.values()):
        infisical = {key: environ.get(variable) for key, variable in _INFISICAL_VARIABLES.items()}
    given = {
        "google": {"token": options.operator_token or environ.get("BINABIK_OPERATOR_TOKEN")},
        "infisical": infisical,
    }
    found = {store: {key: value.strip() for key, value in login.items() if value} for store, login in given.items()}
    return {store: login for store, login in found.items() if login}


def scope_id_problem(value: str) -> str | None:
    """Why a robot or site id cannot be part of a secret's name. Robot `a` would read the secrets of `a__b` and `a_`."""
    if re.fullmatch(r"[A-Za-z0-9_-]{1,100}", value) and "__" not in value and not value.endswith("_"):
        return None
    return f"{value!r} must be 1 to 100 letters, digits, hyphens and single underscores, and not end in an underscore"


def parse_identity(raw: object, *, name: str, robot_id: str) -> tuple[Identity | None, list[Fault]]:
    if raw is None:
        return None, []
    if not isinstance(raw, Mapping):
        return None, [Fault(name, "identity", "must be a mapping, such as {store: google, project: acme-dev}")]
    given = {key: value for key, value in raw.items() if value is not None and value != ""}
    store = given.get("store")
    if not isinstance(store, str) or store not in _OWN_KEYS:
        return None, [Fault(name, "identity.store", "must be google or infisical")]
    found, problems = _read_keys(given, store)
    found.setdefault("account", f"brain-{name}")
    if found.pop("robot", False):
        found.setdefault("robot_account", f"robot-{robot_id}")
    if "regions" in found:
        found["regions"] = ",".join(found["regions"])
    if "url" in found:
        found["url"] = found["url"].rstrip("/")
    faults = [Fault(name, f"identity.{key}", problem) for key, problem in (*problems, *_shape_problems(found, store))]
    if problem := scope_id_problem(robot_id):
        faults.append(Fault(name, "robot_id", f"with an identity, {problem}"))
    return (None, faults) if faults else (Identity(name=name, robot_id=robot_id, **found), [])


def _read_keys(given: Mapping[Any, object], store: str) -> tuple[dict[str, Any], list[tuple[str, str]]]:
    foreign = {key for other, keys in _OWN_KEYS.items() if other != store for key in keys}
    known = [key for key in names_of(IdentitySettings) if key not in foreign]
    found, problems = read_settings(IdentitySettings, {"project": "", **{k: given[k] for k in known if k in given}})
    problems += [(key, f"unknown key for store {store}; {suggestion(key, known)}") for key in given if key not in known]
    # Infisical has two clouds and any number of private servers, so there is no safe place to send a token by default.
    for key in ("project", "url") if store == "infisical" else ("project",):
        if key not in given:
            found.pop(key, None)
            problems.append((key, f"is required: {_SHAPES[store][key][1]}"))
    return found, problems


def _shape_problems(found: Mapping[str, Any], store: str) -> Iterator[tuple[str, str]]:
    for key, value in found.items():
        pattern, wanted = _SHAPES[store].get(key.removeprefix("robot_"), ("", ""))
        if pattern and not re.fullmatch(pattern, value, re.ASCII):
            # A URL may carry a password.
            shown = "" if key == "url" else f"{value!r} "
            remedies = {"account": "identity.account (--account)", "robot_account": "identity.robot_account"}
            yield (
                key,
                f"{shown}must be {wanted}" + (f"; choose another with {remedies[key]}" if key in remedies else ""),
            )
        elif key == "site_id" and (problem := scope_id_problem(value)):
            yield key, problem


def identity_conflicts(identities: Mapping[str, Identity]) -> list[Fault]:
    """Faults between identities, which are keyed by instance name or, across hosts, by host/name."""
    return [*_account_conflicts(identities), *_robot_conflicts(identities), *_vm_conflicts(identities)]


def _vm_conflicts(identities: Mapping[str, Identity]) -> Iterator[Fault]:
    users: dict[str, str] = {}
    for name, identity in identities.items():
        if identity.credential == "vm" and (first := users.setdefault(name.rpartition("/")[0], name)) != name:
            yield Fault(name, "identity.credential", f"a VM has one account, and {first} uses it; give this one a key")


def _account_conflicts(identities: Mapping[str, Identity]) -> Iterator[Fault]:
    claims: dict[str, tuple[str, Identity]] = {}
    for name, identity in identities.items():
        for principal in identity.principals():
            first, other = claims.setdefault(principal.address, (name, principal))
            # Brains of one robot may each ask for that robot's account, as long as they mean the same grant.
            grants = {(one.kind, one.project, one.robot_id, one.site_id) for one in (principal, other)}
            if other is not principal and (principal.kind == "brain" or len(grants) > 1):
                key = "identity.account" if principal.kind == "brain" else "identity.robot_account"
                yield Fault(name, key, f"{principal.account} is also the account of {first}; choose another")


def _robot_conflicts(identities: Mapping[str, Identity]) -> Iterator[Fault]:
    readers: dict[tuple[str, ...], list[str]] = {}
    for name, identity in identities.items():
        if identity.kind == "brain":
            readers.setdefault((identity.store, identity.url, identity.project, identity.robot_id), []).append(name)
    for (*_, robot_id), names in readers.items():
        for name in names if len(names) > 1 else ():
            if not identities[name].shared:
                other = names[1] if name == names[0] else names[0]
                problem = (
                    f"robot id {robot_id} also has the identity of {other}, so each would read the other's secrets; "
                    "give one another robot_id, or set identity.shared: true on both"
                )
                yield Fault(name, "identity", problem)


def prefix_of(scope: str, scope_id: str) -> str:
    """Starts the name of each secret of a robot or a site. A company default has no double underscore."""
    return f"{scope}__{scope_id}__"


def own_prefixes(robot_id: str, site_id: str | None) -> list[str]:
    return [prefix_of("robot", robot_id), *([prefix_of("site", site_id)] if site_id else [])]


def may_read(name: str, robot_id: str, site_id: str) -> bool:
    """Whether a brain of this robot and site is meant to read the secret."""
    return "__" not in name or name.startswith(tuple(own_prefixes(robot_id, site_id)))
