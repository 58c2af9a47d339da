"""Read the provider keys that users declare, and write each to the secret store of the brains that read it."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..._base.clock import DAY
from ..._base.errors import Fault, Refused, suggestion
from ..._secret_backends.connect import open_store
from ..._secret_backends.interface import Location, Secret, SecretResult, location_of, parse_location
from ..._session.report import Report
from ..._settings.identity import MOST_SECRETS, Identity, scope_id_problem
from .job import OperatorAuth

_SCOPES = ("robot", "site", "company")
_MOST_BYTES = 65536
_PLACE_KEYS = ("store", "project", "url", "environment", "quota_project", "regions")
Placed = dict[tuple[Location, str], Secret]
_KEYS = ("key", "value", "state", *_SCOPES)


@dataclass
class SecretsReport(Report):
    # The ids of secrets that had another value before.
    replaced: list[str] = field(default_factory=list)
    # For the hosts' journals: a secret's id, and what was done to it.
    entries: list[list[str]] = field(default_factory=list)

    def add_results(self, results: Iterable[SecretResult]) -> None:
        for result in results:
            self.changes.update({change: [] for change in result.changes})
            self.entries += [[result.id, change] for change in result.changes]
            self.replaced += [result.id] if result.replaced else []

    def body(self) -> list[str]:
        step = "To do: once the brains have read the new {}, revoke the old key at its provider."
        return [*self.actions(), *map(step.format, self.replaced)]

    def as_dict(self) -> dict[str, Any]:
        return {"changes": self.actions(), "replaced": self.replaced}


def write_secrets(
    placed: Placed, operator_auth: OperatorAuth, *, check: bool, grace_days: float, overwrite: Collection[str]
) -> SecretsReport:
    """`overwrite` has the ids of the secrets that may replace a value which someone else wrote."""
    batches: dict[tuple[Location, bool], list[Secret]] = {}
    for (location, _), secret in placed.items():
        batches.setdefault((location, secret.id in overwrite), []).append(secret)

    def write(location: Location, may_overwrite: bool, check: bool) -> list[SecretResult]:
        store, secrets = open_store(location, operator_auth[location.store]), batches[location, may_overwrite]
        return store.write_secrets(secrets, check=check, grace=grace_days * DAY, overwrite=may_overwrite)

    # One batch's refusal must come before another's first change.
    for batch in () if check else list(batches)[1:]:
        write(*batch, check=True)
    report = SecretsReport(check=check)
    for batch in batches:
        report.add_results(write(*batch, check=check))
    return report


def parse_secrets(raw: object) -> tuple[list[Secret], list[Fault]]:
    if not isinstance(raw, list) or len(raw) > MOST_SECRETS:
        return [], [Fault("secrets", "", f"must be a list of at most {MOST_SECRETS} secrets")]
    secrets: dict[str, Secret] = {}
    faults = []
    for number, entry in enumerate(raw, 1):
        secret, problems = parse_secret(entry)
        if secret and secrets.setdefault(secret.id, secret) != secret:
            problems.append(("key", f"{secret.id} is declared twice, with different values"))
        faults += [Fault(f"secrets, item {number}", *problem) for problem in problems]
    return list(secrets.values()), faults


def parse_secret(entry: object) -> tuple[Secret | None, list[tuple[str, str]]]:
    """Problems never quote the entry: a value may have been typed in the wrong place."""
    if not isinstance(entry, Mapping):
        return None, [("", "must be a mapping, such as {key: GROQ_API_KEY, robot: rap-1, value: ...}")]
    scopes = [scope for scope in _SCOPES if entry.get(scope) is not None and entry[scope] is not False]
    problems = [*_name_problems(entry, scopes), *_value_problems(entry)]
    if problems:
        return None, problems
    scope = scopes[0]
    value = None if entry.get("state") == "absent" else entry["value"]
    return Secret(entry["key"], scope, "" if scope == "company" else entry[scope], value), []


def _name_problems(entry: Mapping[Any, Any], scopes: list[str]) -> Iterator[tuple[str, str]]:
    for key in entry.keys() - _KEYS:
        yield str(key) if re.fullmatch(r"[a-z_]{1,20}", str(key)) else "", f"unknown key; {suggestion(key, _KEYS)}"
    key = entry.get("key")
    if not isinstance(key, str) or len(key) > 128 or not re.fullmatch(r"[A-Z][A-Z0-9]*(_[A-Z0-9]+)*", key):
        yield "key", "must be a name such as GROQ_API_KEY: capitals, digits and single underscores"
    if len(scopes) != 1:
        yield "", "needs exactly one scope: robot: ID, site: ID, or company: true, which every brain can read"
    elif scopes == ["company"]:
        if entry["company"] is not True:
            yield "company", "must be true or false"
    elif not isinstance(entry[scopes[0]], str):
        yield scopes[0], "must be text; put it in quotes"
    elif problem := scope_id_problem(entry[scopes[0]]):
        yield scopes[0], problem


def _value_problems(entry: Mapping[Any, Any]) -> Iterator[tuple[str, str]]:
    state, value = entry.get("state") or "present", entry.get("value")
    if state not in ("present", "absent"):
        yield "state", "must be present or absent"
    elif state == "present" and (not isinstance(value, str) or not value.strip()):
        yield "value", "must be text, in quotes, and not empty; state: absent removes a secret"
    elif state == "present" and len(str(value).encode(errors="replace")) > _MOST_BYTES:
        yield "value", f"is over the limit of {_MOST_BYTES // 1024} KiB"


def place_secrets(
    lists: Mapping[str, object], identities: Iterable[Identity], absent: Iterable[Identity] = ()
) -> Placed:
    """`lists` are keyed by where they were written. Hosts may repeat a secret, as group variables do, if they agree.

    The identity of an absent brain still locates the secrets that no other reads.
    """
    readers = {**readers_by_scope(absent), **readers_by_scope(identities)}
    placed: Placed = {}
    faults = []
    for source, entries in lists.items():
        if not isinstance(entries, list) or len(entries) > MOST_SECRETS:
            faults.append(Fault(source, "", f"must be a list of at most {MOST_SECRETS} secrets"))
            continue
        for number, entry in enumerate(entries, 1):
            try:
                secret, locations = _place(entry, readers)
                if any(placed.setdefault((location, secret.id), secret) != secret for location in locations):
                    raise Refused([Fault("", secret.id, "is declared elsewhere with another value; keep one")])
            except Refused as refusal:
                faults += [replace(fault, subject=f"{source}, item {number}") for fault in refusal.faults]
    if faults:
        raise Refused(faults)
    return placed


def readers_by_scope(identities: Iterable[Identity]) -> dict[tuple[str, str], set[Location]]:
    readers: dict[tuple[str, str], set[Location]] = {}
    for identity in identities:
        for scope in (("robot", identity.robot_id), ("site", identity.site_id), ("company", "")):
            readers.setdefault(scope, set()).add(location_of(identity))
    return readers


def _place(entry: object, readers: Mapping[tuple[str, str], set[Location]]) -> tuple[Secret, Sequence[Location]]:
    place = {}
    if isinstance(entry, Mapping):
        place = {key: entry[key] for key in _PLACE_KEYS if key in entry}
        entry = {key: value for key, value in entry.items() if key not in place}
    secret, problems = parse_secret(entry)
    if secret is None:
        raise Refused(Fault("", *problem) for problem in problems)
    if place:
        return secret, [parse_location(place)]
    locations = list(readers.get((secret.scope, secret.scope_id), ()))
    if not locations:
        raise Refused(
            [Fault("", secret.id, "no identity in the inventory reads it; check the id, or name store and project")]
        )
    # Projects are how customers are kept apart, so a value never goes to several on a guess.
    if len(locations) > 1:
        projects = ", ".join(sorted(location.project for location in locations))
        raise Refused([Fault("", secret.id, f"has readers in {projects}; name store and project, once for each")])
    return secret, locations
