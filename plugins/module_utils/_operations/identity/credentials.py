"""What passes between provisioning, which talks to the store, and the machine that keeps the credentials."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Protocol

from ..._secret_backends.interface import Credential
from ..._settings.environment import KEY_PATH
from ..._state.identities import CredentialRecord


def is_identity_entry(key: str) -> bool:
    return key in ("BINABIK_SECRETS_BACKEND", "GOOGLE_SECRETS_PROJECT", KEY_PATH) or key.startswith("INFISICAL_")


def credential_markers(environment: Mapping[str, str]) -> list[str]:
    """The values that tell which credential an environment has: its id, or the path of its file."""
    path = environment.get(KEY_PATH, "")
    return [one for one in (path, PurePath(path).stem, environment.get("INFISICAL_CLIENT_SECRET_ID")) if one]


@dataclass(frozen=True)
class StoredCredential:
    """One instance's credentials as they are on the host."""

    record: CredentialRecord = field(default_factory=CredentialRecord)
    secrets_file: str = ""
    # Where a person may put a credential that only they can make.
    supplied_path: str = ""
    # The identity's entries in the secrets file, the text of the key file that they name, and that of `supplied_path`.
    entries: dict[str, str] = field(default_factory=dict, repr=False)
    file: str = field(default="", repr=False)
    supplied: str = field(default="", repr=False)
    # Made and saved, but not yet proven.
    pending: Credential | None = None
    # Identity entries that the inventory sets.
    declared: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class HostCredentials:
    # The name under which the host owns accounts.
    owner: str
    instances: dict[str, StoredCredential]
    # By container, its `credential_markers`.
    containers: dict[str, list[str]] = field(default_factory=dict, repr=False)
    # By instance, why its container may not be stopped: a hold or, if its identity was edited, a mission.
    obstacles: dict[str, str] = field(default_factory=dict)
    # The containers that a rotation had to leave running for now.
    deferred: list[str] = field(default_factory=list)

    def users(self, markers: Iterable[str]) -> list[str]:
        """The containers that have any of these credentials."""
        wanted = set(markers)
        return sorted(name for name, values in self.containers.items() if not wanted.isdisjoint(values))


@dataclass(frozen=True)
class Update:
    """What the host is to save for one instance."""

    record: CredentialRecord
    pending: Credential | None = None
    # The credential to put in the secrets file.
    deliver: Credential | None = None
    # Take the identity out of the secrets file, and forget it.
    clear: bool = False
    # For the journal.
    changes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class DeployResult:
    # By instance.
    happened: dict[str, str] = field(default_factory=dict)
    failure: str = ""
    warnings: list[str] = field(default_factory=list)
    # What else the deploy did, such as finishing an interrupted one.
    changes: list[str] = field(default_factory=list)


class CredentialStorage(Protocol):
    """The machine that keeps credentials: a brain host, local or remote, or a plain directory."""

    def read(self, names: Sequence[str]) -> HostCredentials: ...

    def write(self, updates: Mapping[str, Update]) -> list[str]:
        """Apply each update, and return the names of those that were dropped because another run wrote first."""

    def deploy(self, names: Sequence[str], *, emergency: bool) -> DeployResult:
        """Recreate these brains with what their secrets files now say."""


def apply_updates(records: dict[str, CredentialRecord], updates: Mapping[str, Update]) -> dict[str, Update]:
    """Put into `records` each update that was made from the revision that is there now, and return those."""
    accepted = {
        name: update
        for name, update in updates.items()
        if records.get(name, CredentialRecord()).revision == update.record.revision
    }
    for name, update in accepted.items():
        record = CredentialRecord() if update.clear else update.record
        records[name] = replace(deepcopy(record), revision=update.record.revision + 1)
    return accepted
