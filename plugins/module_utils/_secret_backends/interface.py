"""What provisioning, rotation and audit need from a secret store, so that each is written once for every store.

A store object serves one project on one server, with one operator's login. Its methods may be called from several
threads, time out by themselves, retry what is safe to repeat, and raise BrainError with no secret in the text.
"""

from __future__ import annotations

import hashlib
import logging
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from threading import Lock
from typing import Protocol

from .._base.errors import BrainError, Fault, Refused
from .._settings.identity import Identity, parse_identity, prefix_of

# With no handler, as in brainctl, Python prints its warnings on standard error.
PROGRESS = logging.getLogger("binabik.brain.progress")
_MOST_MARKS = 20
_BRIEF_SECONDS = 1
_REPEAT_SECONDS = 30


class ReplyLost(BrainError):
    """A call that is unsafe to repeat may or may not have taken effect."""


class KeysForbidden(BrainError):
    """Policy forbids credentials for this account. The store has granted what it can, and `steps` is what remains."""

    def __init__(self, message: str, steps: Sequence[str], changes: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.steps = list(steps)
        self.changes = list(changes)


class CredentialRefused(BrainError):
    """The store rejects a credential, as opposed to being out of reach."""


@dataclass(frozen=True)
class CredentialInfo:
    """What a store remembers of a credential. Times are seconds since the epoch."""

    id: str
    created: float
    expires: float | None = None
    disabled: bool = False


@dataclass(frozen=True)
class Credential:
    """A usable credential: its entries for the secrets file and, if it is a file, that file's text.

    The host chooses the file's path and adds GOOGLE_APPLICATION_CREDENTIALS.
    """

    id: str
    entries: dict[str, str] = field(repr=False)
    file: str = field(default="", repr=False)
    # A VM's own account, or impersonation: the store lists no such credential, and there is nothing to rotate.
    keyless: bool = False


@dataclass(frozen=True)
class Account:
    """An identity as its store has it. `id` is empty if it does not exist (after a removal, or in check mode)."""

    identity: Identity
    id: str
    owner: str = ""
    credentials: Sequence[CredentialInfo] = ()
    # Whatever the store needs in later calls, such as a client id. Nothing secret.
    details: Mapping[str, str] = field(default_factory=dict)
    # Phrases that hold in check mode too: "create account X".
    changes: Sequence[str] = ()
    # What is wrong with it and was not put right: grants beyond its own, a missing grant, a disabled account.
    problems: Sequence[str] = ()
    # Whether this run created it, so that no credential from before can be one of its own.
    is_new: bool = False


@dataclass(frozen=True)
class Probe:
    """One thing tried with a brain's own credential. `allowed` is None if the attempt proved nothing."""

    action: str  # "read own", "read other", "list" or "write"
    target: str
    allowed: bool | None
    detail: str = ""
    # There was nothing to try it on, which is no fault.
    skipped: bool = False


@dataclass(frozen=True)
class Secret:
    """A provider key at robot, site or company scope. No value means that it must not exist."""

    key: str
    scope: str
    scope_id: str = ""
    value: str | None = field(default=None, repr=False)
    # False for a value given to `rotate`: an inventory must treat that as someone else's, and not revert it.
    declared: bool = True

    @property
    def id(self) -> str:
        return self.key if self.scope == "company" else prefix_of(self.scope, self.scope_id) + self.key


@dataclass(frozen=True)
class SecretResult:
    id: str
    changes: Sequence[str] = ()
    replaced: bool = False  # An earlier value existed, and should be revoked at its provider.


@dataclass(frozen=True)
class SecretVersions:
    # It changes whenever the value is written. Empty if there is no value to read.
    current: str
    # Replaced versions that a brain can still read.
    old: Sequence[str] = ()


def owner_of(identity: Identity, host: str) -> str:
    """A robot's account belongs to the robot, whichever machine made it."""
    return "its robot" if identity.kind == "robot" else host


class SecretStore(Protocol):
    def ensure(
        self,
        identities: Sequence[Identity],
        *,
        owner: str,
        check: bool,
        take_over: Collection[str] = (),
        held: Collection[str] = (),
    ) -> list[Account]:
        """Make each account and its grant exist; return them in order, with their credentials listed. Mints nothing.

        Raises Refused before any change if an account belongs to someone other than `owner` and its instance is not
        named in `take_over`, or if another account reads the same robot's secrets and the two are not both shared.
        `take_over` may also name this owner's instances that are about to be removed: theirs do not count as another.
        An account in use that records no owner is claimed only for the instances in `held`, which have its credential.
        """

    def remove(self, identities: Sequence[Identity], *, owner: str, check: bool) -> list[Account]:
        """Withdraw each grant, then delete the account. Another owner's account is refused."""

    def inspect(self, identities: Sequence[Identity]) -> list[Account]:
        """Read accounts, owners, credentials and problems, in order, and change nothing."""

    def mint(self, account: Account) -> Credential:
        """Make one credential. Never repeats a call that may have worked: raises ReplyLost, or KeysForbidden."""

    def recognise(self, account: Account, entries: Mapping[str, str], file: str) -> Credential | None:
        """This account's credential in a secrets file's entries and the file they name, or None. Makes no call.

        Its id is empty if it is keyless, or known to be revoked.
        """

    def prove(self, account: Account, credential: Credential, *, fresh: bool) -> None:
        """Authenticate with the credential, or raise CredentialRefused. A `fresh` one is given time to propagate."""

    def disable(self, account: Account, credential_id: str) -> None:
        """Stop the credential from working. One that is already disabled or gone is no error."""

    def delete(self, account: Account, credential_id: str) -> None:
        """Remove the credential for good. One that is already gone is no error."""

    def suspend(self, account: Account) -> None:
        """Cut off an account that has no credential to revoke. Its tokens stop working too."""

    def secret_versions(self, wanted: Callable[[str], bool]) -> dict[str, SecretVersions]:
        """By id, the stored secrets that `wanted` accepts. No value is read."""

    def disable_versions(self, secret_id: str, versions: Sequence[str]) -> None:
        """Stop replaced versions from being read."""

    def probe(self, account: Account, credential: Credential, others: Sequence[Identity]) -> list[Probe]:
        """Find out what the credential can really do, without changing anything."""

    def write_secrets(
        self, secrets: Sequence[Secret], *, check: bool, grace: float, overwrite: bool = False
    ) -> list[SecretResult]:
        """Bring each secret to its value, and retire versions that were replaced more than `grace` seconds ago.

        A differing value that someone else wrote may have replaced a leaked one, and a value that was replaced before
        may be a leaked one. Unless `overwrite` is set, either raises Refused before any change.
        """


@dataclass(frozen=True)
class Location:
    """One project on one server."""

    store: str
    project: str
    url: str = ""
    environment: str = "prod"
    quota_project: str = field(default="", compare=False)
    regions: str = field(default="", compare=False)


def location_of(identity: Identity) -> Location:
    return Location(
        identity.store, identity.project, identity.url, identity.environment, identity.quota_project, identity.regions
    )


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


class Waiter:
    """A store's threads share one, so that fifty brains that wait for the same thing make one line."""

    def __init__(self, sleep: Callable[[float], None] = time.sleep) -> None:
        self._sleep, self._lock = sleep, Lock()
        self._quiet_until: dict[str, float] = {}

    def wait(self, seconds: float, awaited: str) -> None:
        """`awaited` completes "Waiting for ...", and holds no secret."""
        with self._lock:
            if seconds >= _BRIEF_SECONDS and (now := time.monotonic()) >= self._quiet_until.get(awaited, 0):
                self._quiet_until[awaited] = now + _REPEAT_SECONDS
                PROGRESS.warning("Waiting for %s.", awaited)
        self._sleep(seconds)


def value_mark(secret_id: str, value: str) -> str:
    """Tells a replaced value if it comes back. Those who may see a secret's metadata get too little to guess from."""
    return hashlib.pbkdf2_hmac("sha256", value.strip().encode(), secret_id.encode(), 20_000, 4).hex()


def marks_after(marks: Sequence[str], secret_id: str, old: str, new: str) -> list[str]:
    """The marks of a secret's last replaced values, once `new` has replaced `old`."""
    current = value_mark(secret_id, new)
    return [mark for mark in dict.fromkeys([*marks, value_mark(secret_id, old)]) if mark != current][-_MOST_MARKS:]


def returning_fault(secret_id: str) -> Fault:
    problem = "has a value that was replaced before and may have leaked; use the newer one, or bring it back with"
    return Fault("", secret_id, f"{problem} -e brain_overwrite={secret_id} (in a task, overwrite: true)")
