"""Open the store that an identity or a secret lives in."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from .._errors import Fault, Refused
from .settings import Identity, parse_identity
from .store import Store


@dataclass(frozen=True)
class Location:
    """One project on one server."""

    store: str
    project: str
    url: str = ""
    environment: str = "prod"
    quota_project: str = field(default="", compare=False)


def location_of(identity: Identity) -> Location:
    return Location(identity.store, identity.project, identity.url, identity.environment, identity.quota_project)


def parse_location(place: Mapping[str, object]) -> Location:
    """From the keys of an `identity:` mapping that say where: store, project, url and so on."""
    identity, faults = parse_identity(place, name="anyone", robot_id="any")
    if identity is None:
        raise Refused(Fault("", fault.key.removeprefix("identity."), fault.problem) for fault in faults)
    return location_of(identity)


def principals_of(identities: Iterable[Identity]) -> list[Identity]:
    """Each account once, although the brains of one robot may all ask for that robot's."""
    return list({one.address: one for identity in identities for one in identity.principals()}.values())


def by_location(identities: Iterable[Identity]) -> dict[Location, list[Identity]]:
    groups: dict[Location, list[Identity]] = {}
    for identity in identities:
        groups.setdefault(location_of(identity), []).append(identity)
    return groups


def open_store(location: Location, authority: Mapping[str, str]) -> Store:
    """`authority` is the operator's, for this kind of store: `token` or, for Infisical, a client id and secret."""
    if location.store == "google":
        from .._google.store import GoogleStore

        return GoogleStore(location, authority)
    from .._infisical.store import InfisicalStore

    return InfisicalStore(location, authority)
