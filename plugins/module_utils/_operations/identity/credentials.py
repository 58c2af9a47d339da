"""What passes between provisioning, which talks to the store, and the machine that keeps the credentials."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Any, Protocol

from ..._secret_backends.interface import Credential
from ..._settings.environment import KEY_PATH
from ..._state.identities import CredentialRecord


def is_identity_entry(key: str) -> bool:
    return key in ("BINABIK_SECRETS_BACKEND", "GOOGLE_SECRETS_PROJECT", KEY_PATH) or key.startswith("INFISICAL_")


def marks(environment: Mapping[str, str]) -> list[str]:
    """What shows which credential an environment has: its id, or the path of its file."""
    path = environment.get(KEY_PATH, "")
    return [mark for mark in (path, PurePath(path).stem, environment.get("INFISICAL_CLIENT_SECRET_ID")) if mark]


@dataclass(frozen=True)
class StoredCredential:
    """One instance's credentials as they are on the host."""

    record: CredentialRecord
    secrets_file: str
    # Where a person may put a credential that only they can make.
    supplied_path: str
    entries: Mapping[str, str] = field(repr=False)
    file: str = field(repr=False)
    supplied: str = field(repr=False)
    # Made and saved, but not yet proven.
    pending: Credential | None
    # Identity entries that the inventory sets.
    declared: Sequence[str] = ()

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> StoredCredential:
        return cls(**{**data, "record": CredentialRecord(**data["record"]), "pending": _credential(data["pending"])})


@dataclass(frozen=True)
class HostCredentials:
    owner: str
    instances: Mapping[str, StoredCredential]
    # By container, the marks of its credential.
    containers: Mapping[str, Sequence[str]] = field(default_factory=dict, repr=False)

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> HostCredentials:
        instances = {name: StoredCredential.from_json(holding) for name, holding in data["instances"].items()}
        return cls(data["owner"], instances, data["containers"])

    @classmethod
    def empty(cls, names: Iterable[str]) -> HostCredentials:
        """For the preview of a host that cannot be looked at yet."""
        return cls(
            "a new host", {name: StoredCredential(CredentialRecord(), "", "", {}, "", "", None) for name in names}
        )

    def users(self, sought: Iterable[str]) -> list[str]:
        wanted = set(sought)
        return sorted(name for name, values in self.containers.items() if not wanted.isdisjoint(values))


@dataclass(frozen=True)
class Update:
    record: CredentialRecord
    pending: Credential | None = None
    # The credential to put in the secrets file.
    deliver: Credential | None = None
    # Take the identity out of the secrets file, and forget it.
    clear: bool = False
    changes: Sequence[str] = ()

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Update:
        credentials = {name: _credential(data[name]) for name in ("pending", "deliver")}
        return cls(**{**data, "record": CredentialRecord(**data["record"]), **credentials})


@dataclass(frozen=True)
class Deployed:
    # By instance.
    happened: Mapping[str, str] = field(default_factory=dict)
    failure: str = ""


class CredentialStorage(Protocol):
    """The machine that keeps credentials: a brain host, near or far, or a plain directory."""

    def read(self, names: Sequence[str]) -> HostCredentials: ...

    def write(self, updates: Mapping[str, Update]) -> list[str]:
        """Apply each update, and return the names of those that were dropped because another run wrote first."""

    def deploy(self, names: Sequence[str], *, emergency: bool) -> Deployed:
        """Recreate these brains with what their secrets files now say."""


def _credential(data: Mapping[str, Any] | None) -> Credential | None:
    return Credential(**data) if data else None


def advance(records: dict[str, CredentialRecord], updates: Mapping[str, Update]) -> dict[str, Update]:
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
