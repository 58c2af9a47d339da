"""What provisioning is asked to do, and what it reports."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .settings import Identity
from .store import Account


@dataclass(frozen=True)
class Job:
    identities: Sequence[Identity]
    # The operator's, by kind of store.
    authority: Mapping[str, Mapping[str, str]] = field(repr=False)
    # Identities to remove, by instance.
    absent: Mapping[str, Identity] = field(default_factory=dict)
    check: bool = False
    take_over: Sequence[str] = ()
    # Replace working credentials too: all, or those older than so many days.
    rotate: bool = False
    older_than: float = 0
    emergency: bool = False
    # Recreate the brains whose credential changed. Otherwise the caller does, and the next job retires the old one.
    deploy: bool = False

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Job:
        identities = [Identity(**identity) for identity in data["identities"]]
        absent = {name: Identity(**identity) for name, identity in data["absent"].items()}
        return cls(**{**data, "identities": identities, "absent": absent})


@dataclass
class Outcome:
    """Holds no secret. Each line begins with its instance's name."""

    changes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # What only a person can do.
    steps: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    # By instance: account, credential (its id), secrets_file.
    identities: dict[str, dict[str, str]] = field(default_factory=dict)
    # Instances whose secrets file changed, or would.
    delivered: list[str] = field(default_factory=list)
    # Another job has work to do once the brains have been deployed.
    unfinished: bool = False

    def add(self, account: Account) -> None:
        """Report what a store did to an account, and what it found wrong."""
        identity = account.identity
        self.changes += [f"{identity.name}: {change}" for change in account.changes]
        self.warnings += [f"{identity.name}: {identity.account} {problem}" for problem in account.problems]
