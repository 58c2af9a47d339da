"""The `identities` section of a host's state: which credentials it was issued, and for which accounts."""

from __future__ import annotations

from dataclasses import dataclass, field

from .._settings.identity import Identity


@dataclass
class Attempt:
    """A request for a new credential whose reply has not been saved, so that it may have left one behind."""

    at: float
    # The ids that the account had by then.
    before: list[str]


@dataclass
class FormerAccount:
    """An account that the instance used earlier, with the host's credentials for it that are not disabled yet."""

    identity: Identity
    issued: dict[str, float]
    files: dict[str, str]


@dataclass
class CredentialRecord:
    """What a host remembers of one instance's credentials. Google's keys carry no label, so nothing else knows."""

    ALWAYS_STORED = (
        *("revision", "identity", "issued", "files", "leases"),
        *("switched", "owed_a_container", "keys_forbidden", "former"),
    )

    # Each write names the revision that it read, so that two runs cannot interleave.
    revision: int = 0
    # As it was provisioned. Empty, and so false, until then.
    identity: Identity = field(default_factory=Identity)
    # This host's credentials that may still exist in the secret store, by id: when it learnt of them, and their files.
    issued: dict[str, float] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    leases: list[Attempt] = field(default_factory=list)
    # When a credential replaced another that has yet to be disabled.
    switched: float = 0
    # An emergency deploy that fails leaves no container, and the next rotation has to bring the brain back.
    owed_a_container: bool = False
    keys_forbidden: bool = False
    former: list[FormerAccount] = field(default_factory=list)
    # It came with a move, so its account is this host's to take over.
    moved_here: bool = False
    # By id: the version of each secret that the brain could read when it was compromised, until that is replaced.
    exposed: dict[str, str] = field(default_factory=dict)


@dataclass
class IdentityRecords:
    ALWAYS_STORED = ("owner", "records")

    # The name under which this host owns accounts in the secret stores. Empty until it has provisioned one.
    owner: str = ""
    # By instance name.
    records: dict[str, CredentialRecord] = field(default_factory=dict)
