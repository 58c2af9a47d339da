"""The `identities` section of a host's state: which credentials it was issued, and for which accounts."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass
class CredentialRecord:
    """What a host remembers of one instance's credentials. Google's keys carry no label, so nothing else knows."""

    # Each write names the revision that it read, so that two runs cannot interleave.
    revision: int = 0
    identity: dict[str, Any] = field(default_factory=dict)
    # This host's credentials that may still exist in the store, by id: when it learnt of them, and their files.
    issued: dict[str, float] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    # Attempts to make a credential whose outcome is unknown: `at`, and the ids that existed `before`.
    leases: list[dict[str, Any]] = field(default_factory=list)
    # When a credential replaced another that has yet to be disabled.
    switched: float = 0
    # An emergency deploy that fails leaves no container, and the next rotation has to bring the brain back.
    owed_a_container: bool = False
    keys_forbidden: bool = False
    # Accounts that the instance used earlier: `identity`, `issued` and `files`.
    former: list[dict[str, Any]] = field(default_factory=list)


@dataclass
class IdentityRecords:
    # The name under which this host owns accounts in the secret stores. Empty until it has provisioned one.
    owner: str = ""
    # By instance name.
    records: dict[str, CredentialRecord] = field(default_factory=dict)
