"""Whose a service account is. The answer is kept in its description, where every host can read it."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from .._errors import BrainError, Fault
from .._identity.settings import Identity
from .._identity.store import owner_of

_FORMAT = "binabik.brain"
_VERSION = 1


@dataclass(frozen=True)
class Claim:
    owner: str
    robot: str
    kind: str
    shared: bool

    @classmethod
    def wanted(cls, identity: Identity, host: str) -> Claim:
        return cls(
            owner_of(identity, host), identity.robot_id, identity.kind, identity.shared and identity.kind == "brain"
        )

    @classmethod
    def of(cls, account: Any) -> Claim | None:
        try:
            fields = json.loads(account.description)
            if fields[_FORMAT] > _VERSION:
                raise BrainError(f"{account.email} was set up by a newer binabik.brain; upgrade this one")
            return cls(str(fields["owner"]), str(fields["robot"]), str(fields["kind"]), bool(fields["shared"]))
        except (ValueError, KeyError, TypeError):
            return None

    def description(self) -> str:
        return json.dumps({_FORMAT: _VERSION, **vars(self)}, separators=(",", ":"))


def ownership_problem(identity: Identity, account: Any, host: str) -> str | None:
    claim = Claim.of(account)
    if claim is None:
        return f"{account.email} exists and records no owner, so another host may be using it"
    if claim.owner != owner_of(identity, host):
        return f"{account.email} belongs to {claim.owner}, and this is {host}"
    if identity.kind == "robot" and claim.robot != identity.robot_id:
        return f"{account.email} belongs to robot {claim.robot}"
    return None


def rival_faults(
    identities: Sequence[Identity], others: Iterable[Any], host: str, leaving: Collection[str]
) -> Iterator[Fault]:
    """Brains outside this request, on any host, that already read the same robot's secrets."""
    readers: dict[str, list[tuple[Any, Claim]]] = {}
    for account in others:
        if (claim := Claim.of(account)) and claim.kind == "brain":
            readers.setdefault(claim.robot, []).append((account, claim))
    for identity in identities:
        for account, claim in readers.get(identity.robot_id, ()) if identity.kind == "brain" else ():
            being_replaced = claim.owner == host and account.display_name in (identity.name, *leaving)
            if not being_replaced and not (claim.shared and identity.shared):
                problem = (
                    f"{account.email} of {claim.owner} already reads the secrets of robot {identity.robot_id}; remove "
                    "that identity, use another robot_id, or set identity.shared: true on both"
                )
                yield Fault(identity.name, "identity", problem)
