"""Provider keys that an inventory declares or `rotate` is given, each placed in the store of its readers."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from .._errors import Fault, Refused
from .connect import Location, location_of, parse_location
from .secrets import MOST_SECRETS, parse_secret
from .settings import Identity
from .store import Secret

_PLACE_KEYS = ("store", "project", "url", "environment", "quota_project")

Placed = dict[tuple[Location, str], Secret]


def place_secrets(lists: Mapping[str, object], identities: Iterable[Identity]) -> Placed:
    """`lists` are keyed by where they were written. Hosts may repeat a secret, as group variables do, if they agree."""
    readers: dict[tuple[str, str], set[Location]] = {}
    for identity in identities:
        for scope in (("robot", identity.robot_id), ("site", identity.site_id), ("company", "")):
            readers.setdefault(scope, set()).add(location_of(identity))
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
