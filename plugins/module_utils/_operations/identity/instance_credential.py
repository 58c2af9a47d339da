"""One instance's credential during a run: compare it with the secret store, issue a new one, and retire old ones."""

from __future__ import annotations

import re
import time
from copy import deepcopy
from dataclasses import replace

from ..._base.errors import BrainError
from ..._secret_backends.interface import (
    Account,
    Credential,
    CredentialInfo,
    CredentialRefused,
    KeysForbidden,
    ReplyLost,
    SecretStore,
    location_of,
)
from ..._settings.environment import KEY_PATH
from ..._settings.identity import may_read
from ..._state.identities import Attempt, CredentialRecord, FormerAccount
from .credentials import HostCredentials, StoredCredential, Update
from .job import IdentityReport

# For this long a credential may be missing from the store's list, and absence proves nothing.
LISTING_LAG = 900
_CLOCK_SKEW = 300
# In place of the time at which a credential was issued.
_DEAD = 0.0


def is_plain_id(text: str) -> bool:
    """Whether a name from a host's records is safe in a request's path."""
    return bool(re.fullmatch(r"[A-Za-z0-9_-]{1,100}", text))


class InstanceCredential:
    def __init__(self, store: SecretStore, account: Account, stored: StoredCredential) -> None:
        self.store, self.account, self.stored = store, account, stored
        self.identity, self.name = account.identity, account.identity.name
        self.record = deepcopy(stored.record)
        self.record.issued = {key: when for key, when in self.record.issued.items() if is_plain_id(key)}
        self.saved: tuple[CredentialRecord, Credential | None] = (stored.record, stored.pending)
        self.listed: dict[str, CredentialInfo] = {info.id: info for info in account.credentials}
        self.current = store.recognise(account, stored.entries, stored.file)
        self.pending = stored.pending and store.recognise(account, stored.pending.entries, stored.pending.file)
        self.changes = list(account.changes)
        self.warnings = [f"{self.identity.account} {problem}" for problem in account.problems]
        self.steps: list[str] = []
        self.failure = ""
        self.delivered = False
        self._journalled = 0
        self._follow_identity()
        if account.is_new:
            self._give_up_credentials()
        if self.current and self.current.id:
            self.record.issued.setdefault(self.current.id, time.time())
            self.record.files[self.current.id] = stored.entries.get(KEY_PATH, "")

    @property
    def supplied(self) -> Credential | None:
        found = self.store.recognise(self.account, {}, self.stored.supplied)
        return found if found and found.keyless and found.file else None

    @property
    def age(self) -> float:
        info = self.current and self.listed.get(self.current.id)
        return time.time() - info.created if info else 0

    @property
    def unneeded(self) -> list[str]:
        """This host's credentials that the instance no longer needs."""
        needed = {credential.id for credential in (self.current, self.pending) if credential}
        return [credential_id for credential_id in self.record.issued if credential_id not in needed]

    @property
    def foreign(self) -> list[str]:
        return [info.id for info in self.listed.values() if not info.disabled and info.id not in self.record.issued]

    def users(self, on_host: HostCredentials, credential_id: str) -> list[str]:
        return on_host.users([credential_id, self.record.files.get(credential_id, "")])

    def is_too_new_to_list(self, credential_id: str) -> bool:
        return time.time() - self.record.issued.get(credential_id, 0) < LISTING_LAG

    def defect(self, credential: Credential | None) -> str:
        """Why a credential cannot be used, or nothing if it can."""
        if credential is None:
            return "the host has no usable one"
        if credential.keyless:
            return ""
        if info := self.listed.get(credential.id):
            expired = info.expires is not None and info.expires <= time.time()
            return f"{info.id} is disabled" if info.disabled else f"{info.id} has expired" if expired else ""
        if credential.id and self.account.id:
            try:
                self.store.prove(self.account, credential, fresh=False)
                return ""
            except CredentialRefused:
                pass
        return "the store no longer has the host's one"

    def note_attempt(self) -> None:
        self.record.leases.append(Attempt(time.time(), sorted(self.listed)))

    def resolve_attempts(self) -> None:
        """Record as ours the credentials that attempts with a lost reply left behind, if that is beyond doubt."""
        attempts = self.record.leases
        newcomers = [
            info.id
            for info in self.listed.values()
            if info.id not in self.record.issued
            and any(
                info.id not in attempt.before and -_CLOCK_SKEW < info.created - attempt.at < LISTING_LAG
                for attempt in attempts
            )
        ]
        if len(newcomers) > len(attempts):
            self.warnings.append(
                f"an interrupted run may have made one of {', '.join(newcomers)}, but there is no telling which; "
                "revoke those that nobody uses"
            )
            attempts.clear()
        else:
            self.record.issued.update(dict.fromkeys(newcomers, time.time()))
            attempts[:] = [attempt for attempt in attempts[len(newcomers) :] if time.time() - attempt.at < LISTING_LAG]

    def forget(self, credential_id: str) -> None:
        self.record.issued.pop(credential_id, None)
        self.record.files.pop(credential_id, None)

    def update(self, deliver: Credential | None) -> Update:
        """What the host is to save, with the changes that are not in its journal yet."""
        unjournalled, self._journalled = self.changes[self._journalled :], len(self.changes)
        return Update(self.record, self.pending, deliver, changes=unjournalled)

    def add_to(self, report: IdentityReport) -> None:
        if foreign := ", ".join(self.foreign):
            self.warnings.append(f"{self.identity.account} has credentials that this host did not make: {foreign}")
        if self.identity.credential == "vm" and self.delivered:
            self.steps.append(f"Attach {self.account.details['email']} to this VM, with the cloud-platform scope.")
        report.add_changes(self.name, self.changes)
        report.warnings += [f"{self.name}: {line}" for line in self.warnings]
        report.steps += [f"{self.name}: {line}" for line in self.steps]
        if self.failure:
            report.errors.append(f"{self.name}: {self.failure}")
        if self.delivered:
            report.delivered.append(self.name)
        report.identities[self.name] = {
            "account": self.account.id,
            "credential": self.current.id if self.current else "",
            "secrets_file": self.stored.secrets_file,
        }

    def move_to(self, account: Account) -> None:
        """Go on with the account that has replaced its earlier one."""
        self.account, self.listed = account, {}
        self._give_up_credentials()

    def _give_up_credentials(self) -> None:
        """They died with an earlier account of this name. Each stays on record only while a container has it."""
        self.record.issued = dict.fromkeys(self.record.issued, _DEAD)
        self.record.leases = []
        if not (self.current and self.current.keyless and self.identity.credential == "vm"):
            self.current = self.pending = None

    def _follow_identity(self) -> None:
        record = self.record
        # Another address alone may be another way to the same account, which its credential then shows.
        if record.identity and record.identity.address != self.identity.address and not self.current:
            if record.issued:
                record.former.append(FormerAccount(record.identity, record.issued, record.files))
            record.issued, record.files, record.leases, record.keys_forbidden = {}, {}, [], False
        record.identity, record.moved_here = self.identity, False


def mint(instance: InstanceCredential) -> None:
    """Call `note_attempt` first. The attempt stays on record only if its outcome is unknown."""
    try:
        instance.pending = instance.store.mint(instance.account)
    except ReplyLost as error:
        raise BrainError(f"{error} Run again: that retires what it made, and finishes the work.") from error
    except KeysForbidden as forbidden:
        instance.record.leases.pop()
        _do_without_a_key(instance, forbidden)
    except BrainError:
        instance.record.leases.pop()
        raise
    else:
        instance.record.leases.pop()
        instance.record.keys_forbidden = False
        if instance.pending.id:
            instance.record.issued[instance.pending.id] = time.time()


def prove(instance: InstanceCredential) -> None:
    try:
        if instance.pending:
            instance.store.prove(instance.account, instance.pending, fresh=True)
    except CredentialRefused as error:
        instance.pending = None
        raise BrainError(f"{error}, so it was not delivered") from error


def _do_without_a_key(instance: InstanceCredential, forbidden: KeysForbidden) -> None:
    instance.record.keys_forbidden = True
    instance.changes += forbidden.changes
    instance.pending = instance.supplied
    if instance.pending is None:
        instance.warnings.append(str(forbidden))
        copy = f"Copy the file that gcloud names to {instance.stored.supplied_path} with mode 0600, and run this again."
        instance.steps += [*forbidden.steps, *([copy] if instance.identity.impersonator else [])]


def delete_disabled(instance: InstanceCredential, on_host: HostCredentials, check: bool) -> None:
    for credential_id in instance.unneeded:
        info = instance.listed.get(credential_id)
        if instance.users(on_host, credential_id):
            continue
        if info and info.disabled:
            if not check:
                instance.store.delete(instance.account, credential_id)
            instance.changes.append(f"delete credential {credential_id}")
            del instance.listed[credential_id]
            instance.forget(credential_id)
        elif info is None and not instance.is_too_new_to_list(credential_id):
            instance.forget(credential_id)


def disable_unneeded(instance: InstanceCredential, on_host: HostCredentials, check: bool) -> None:
    in_use = {credential_id: instance.users(on_host, credential_id) for credential_id in instance.unneeded}
    for credential_id, users in in_use.items():
        if not users and instance.record.issued[credential_id] == _DEAD:
            instance.forget(credential_id)
        elif not users:
            _disable(instance, credential_id, check)
    if not any(in_use.values()):
        instance.record.switched = 0


def revoke_all(instance: InstanceCredential, check: bool) -> None:
    for credential_id in instance.record.issued:
        _disable(instance, credential_id, check)
    instance.pending = None


def note_exposure(instance: InstanceCredential) -> None:
    """Record the provider keys that a compromised brain could read."""
    identity = instance.identity
    readable = instance.store.secret_versions(lambda name: may_read(name, identity.robot_id, identity.site_id))
    instance.record.exposed = {name: versions.current for name, versions in readable.items()}


def follow_up_exposure(instance: InstanceCredential) -> list[str]:
    """Disable the exposed keys' old versions, and return a failure for those that have not been replaced."""
    exposed, unreplaced = instance.record.exposed, []
    for name, versions in instance.store.secret_versions(exposed.__contains__).items():
        instance.store.disable_versions(name, versions.old)
        instance.changes += [f"disable version {version} of {name}" for version in versions.old]
        if versions.current and versions.current == exposed[name]:
            unreplaced.append(name)
    return [f"{instance.name}: {exposure_problem(unreplaced)}"] if unreplaced else []


def exposure_problem(secret_ids: list[str]) -> str:
    return (
        f"it could read {', '.join(secret_ids)} while it was compromised; make new keys at their providers, write "
        "them with -e brain_rotate=provider_keys -e brain_rotate_emergency=true, and revoke the old ones there"
    )


def disable_former(instance: InstanceCredential, on_host: HostCredentials, check: bool) -> None:
    """Only in the project that the instance uses now: a host's records never choose where the operator's token goes."""
    for former in list(instance.record.former):
        if on_host.users([*former.issued, *former.files.values()]):
            continue
        was, ids = former.identity, list(filter(is_plain_id, former.issued))
        if location_of(was) != location_of(instance.identity) or not is_plain_id(was.account):
            instance.steps.append(f"Remove its former account {was.address}, which {', '.join(ids)} can still use.")
            instance.record.former.remove(former)
            continue
        [account] = instance.store.inspect([replace(instance.identity, account=was.account)])
        if account.id and not check:
            for credential_id in ids:
                instance.store.disable(account, credential_id)
        instance.record.former.remove(former)
        instance.changes.append(f"{_verb(instance)} this host's credentials for its former account {was.account}")
        instance.steps.append(f"If nothing else uses {was.address}, remove it with {was.store}_identity.")


def _verb(instance: InstanceCredential) -> str:
    """Only Google can enable a credential again."""
    return "disable" if instance.identity.store == "google" else "revoke"


def _disable(instance: InstanceCredential, credential_id: str, check: bool) -> None:
    info = instance.listed.get(credential_id)
    if info and info.disabled:
        return
    if not check:
        instance.store.disable(instance.account, credential_id)
    if info:
        instance.listed[credential_id] = replace(info, disabled=True)
        instance.changes.append(f"{_verb(instance)} credential {credential_id}")
