"""An instance's `identity:` mapping, and the secret names that an identity may read."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from .._base.errors import Fault, suggestion

_COMMON_KEYS = {
    "store": str,
    "project": str,
    "url": str,
    "account": str,
    "site_id": str,
    "shared": bool,
    "robot": bool,
    "robot_account": str,
}
_CHOICES = {"credential": ("key", "vm"), "isolation": ("auto", "privilege", "role", "project")}
_LOOPBACK = r"(localhost|127(\.\d{1,3}){3}|\[::1\])"
_PROJECT_ID = (r"([a-z0-9.-]+:)?[a-z][-a-z0-9]{4,28}[a-z0-9]", "a project id such as acme-dev, not its number or name")
_KEYS: dict[str, dict[str, type]] = {
    "google": {**_COMMON_KEYS, "credential": str, "impersonator": str, "quota_project": str},
    "infisical": {**_COMMON_KEYS, "environment": str, "isolation": str},
}
_SHAPES = {
    "google": {
        "project": _PROJECT_ID,
        "quota_project": _PROJECT_ID,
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


@dataclass(frozen=True)
class Identity:
    """One principal in a store: a brain's or, with kind `robot`, its robot's."""

    name: str
    robot_id: str
    store: str
    project: str
    account: str
    kind: str = "brain"
    url: str = ""
    site_id: str = ""
    shared: bool = False
    robot_account: str = ""
    credential: str = "key"
    impersonator: str = ""
    quota_project: str = ""
    environment: str = "prod"
    isolation: str = "auto"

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
    if not isinstance(store, str) or store not in _KEYS:
        return None, [Fault(name, "identity.store", "must be google or infisical")]
    faults = [Fault(name, f"identity.{key}", problem) for key, problem in _key_problems(given, store)]
    values: dict[str, Any] = {
        key: value for key, value in given.items() if isinstance(value, _KEYS[store].get(key, ()))
    }
    values.setdefault("account", f"brain-{name}")
    if values.pop("robot", False):
        values.setdefault("robot_account", f"robot-{robot_id}")
    if "url" in values:
        values["url"] = values["url"].rstrip("/")
    faults += [Fault(name, f"identity.{key}", problem) for key, problem in _value_problems(values, store)]
    if problem := scope_id_problem(robot_id):
        faults.append(Fault(name, "robot_id", f"with an identity, {problem}"))
    return (None, faults) if faults else (Identity(name=name, robot_id=robot_id, **values), [])


def _key_problems(given: Mapping[Any, object], store: str) -> Iterator[tuple[str, str]]:
    for key, value in given.items():
        wanted = _KEYS[store].get(key)
        if wanted is None:
            yield key, f"unknown key for store {store}; {suggestion(key, _KEYS[store])}"
        elif not isinstance(value, wanted):
            yield key, "must be true or false" if wanted is bool else "must be text; put it in quotes"
    # Infisical has two clouds and any number of private servers, so there is no safe place to send a token by default.
    for key in ("project", "url") if store == "infisical" else ("project",):
        if key not in given:
            yield key, f"is required: {_SHAPES[store][key][1]}"


def _value_problems(values: Mapping[str, Any], store: str) -> Iterator[tuple[str, str]]:
    for key, value in values.items():
        pattern, wanted = _SHAPES[store].get(key.removeprefix("robot_"), ("", ""))
        if pattern and not re.fullmatch(pattern, value, re.ASCII):
            # A URL may carry a password.
            shown = "" if key == "url" else f"{value!r} "
            remedy = f"; choose another with identity.{key}" if key.endswith("account") else ""
            yield key, f"{shown}must be {wanted}{remedy}"
        elif key in _CHOICES and value not in _CHOICES[key]:
            yield key, f"must be one of {', '.join(_CHOICES[key])}"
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
