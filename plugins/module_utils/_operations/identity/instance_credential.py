"""One instance's credential during a run: compare it with the secret store, issue a new one, and retire old ones."""

from __future__ import annotations

import re
import time
from copy import deepcopy
from dataclasses import asdict, replace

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
from ..._settings.identity import Identity
from ..._state.identities import CredentialRecord
from .credentials import HostCredentials, StoredCredential, Update
from .job import Outcome

# For this long a credential may be missing from the store's list, and absence proves nothing.
SETTLING = 900
_CLOCK_SKEW = 300
_LINGERING_TOKENS = {
    "google": "access tokens already obtained with a revoked key work for up to an hour more",
    "infisical": "an older server honours a revoked secret's tokens for up to 30 days, unless the identity is deleted",
}


def is_plain_id(text: str) -> bool:
    """Whether a name from a host's records is safe in a request's path."""
    return bool(re.fullmatch(r"[A-Za-z0-9_-]{1,100}", text))


class InstanceCredential:
    def __init__(self, store: SecretStore, account: Account, holding: StoredCredential) -> None:
        self.store, self.account, self.holding = store, account, holding
        self.identity, self.name = account.identity, account.identity.name
        self.record = deepcopy(holding.record)
        self.record.issued = {key: when for key, when in self.record.issued.items() if is_plain_id(key)}
        self.saved: tuple[CredentialRecord, Credential | None] = (holding.record, holding.pending)
        self.listed: dict[str, CredentialInfo] = {info.id: info for info in account.credentials}
        self.current = store.recognise(account, holding.entries, holding.file)
        self.pending = holding.pending and store.recognise(account, holding.pending.entries, holding.pending.file)
        self.changes = list(account.changes)
        self.warnings = [f"{self.identity.account} {problem}" for problem in account.problems]
        self.steps: list[str] = []
        self.failure = ""
        self.delivered = False
        self._journalled = 0
        self._follow_identity()
        if self.current and self.current.id:
            self.record.issued.setdefault(self.current.id, time.time())
            self.record.files[self.current.id] = holding.entries.get(KEY_PATH, "")

    @property
    def supplied(self) -> Credential | None:
        found = self.store.recognise(self.account, {}, self.holding.supplied)
        return found if found and found.keyless and found.file else None

    @property
    def age(self) -> float:
        info = self.current and self.listed.get(self.current.id)
        return time.time() - info.created if info else 0

    @property
    def spare(self) -> list[str]:
        """This host's credentials that the instance no longer needs."""
        needed = {credential.id for credential in (self.current, self.pending) if credential}
        return [credential_id for credential_id in self.record.issued if credential_id not in needed]

    @property
    def foreign(self) -> list[str]:
        return [info.id for info in self.listed.values() if not info.disabled and info.id not in self.record.issued]

    def users(self, holdings: HostCredentials, credential_id: str) -> list[str]:
        return holdings.users([credential_id, self.record.files.get(credential_id, "")])

    def is_settling(self, credential_id: str) -> bool:
        return time.time() - self.record.issued.get(credential_id, 0) < SETTLING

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

    def open_lease(self) -> None:
        self.record.leases.append({"at": time.time(), "before": sorted(self.listed)})

    def settle_leases(self) -> None:
        """Claim what attempts with a lost reply left behind, if there is no doubt about it."""
        leases = self.record.leases
        newcomers = [
            info.id
            for info in self.listed.values()
            if info.id not in self.record.issued
            and any(
                info.id not in lease["before"] and -_CLOCK_SKEW < info.created - lease["at"] < SETTLING
                for lease in leases
            )
        ]
        if len(newcomers) > len(leases):
            self.warnings.append(
                f"an interrupted run may have made one of {', '.join(newcomers)}, but there is no telling which; "
                "revoke those that nobody uses"
            )
            leases.clear()
        else:
            self.record.issued.update(dict.fromkeys(newcomers, time.time()))
            leases[:] = [lease for lease in leases[len(newcomers) :] if time.time() - lease["at"] < SETTLING]

    def forget(self, credential_id: str) -> None:
        self.record.issued.pop(credential_id, None)
        self.record.files.pop(credential_id, None)

    def update(self, deliver: Credential | None) -> Update:
        """What the host is to save, with the changes that its journal has yet to hear of."""
        news, self._journalled = self.changes[self._journalled :], len(self.changes)
        return Update(self.record, self.pending, deliver, changes=news)

    def report(self, outcome: Outcome, *, emergency: bool) -> None:
        if foreign := ", ".join(self.foreign):
            self.warnings.append(f"{self.identity.account} has credentials that this host did not make: {foreign}")
        if emergency:
            self.warnings.append(_LINGERING_TOKENS[self.identity.store])
        if self.identity.credential == "vm" and self.delivered:
            self.steps.append(f"Attach {self.account.details['email']} to this VM, with the cloud-platform scope.")
        outcome.changes += [f"{self.name}: {line}" for line in self.changes]
        outcome.warnings += [f"{self.name}: {line}" for line in self.warnings]
        outcome.steps += [f"{self.name}: {line}" for line in self.steps]
        if self.failure:
            outcome.failures.append(f"{self.name}: {self.failure}")
        if self.delivered:
            outcome.delivered.append(self.name)
        outcome.identities[self.name] = {
            "account": self.account.id,
            "credential": self.current.id if self.current else "",
            "secrets_file": self.holding.secrets_file,
        }

    def _follow_identity(self) -> None:
        record = self.record
        # Another address alone may be another way to the same account, which its credential then shows.
        if record.identity and Identity(**record.identity).address != self.identity.address and not self.current:
            if record.issued:
                record.former.append({"identity": record.identity, "issued": record.issued, "files": record.files})
            record.issued, record.files, record.leases, record.keys_forbidden = {}, {}, [], False
        record.identity = asdict(self.identity)


def mint(slot: InstanceCredential) -> None:
    """The slot's newest lease covers this attempt. It stays open only if the outcome is unknown."""
    try:
        slot.pending = slot.store.mint(slot.account)
    except ReplyLost as error:
        raise BrainError(f"{error} Run again: that retires what it made, and finishes the work.") from error
    except KeysForbidden as forbidden:
        slot.record.leases.pop()
        _do_without_a_key(slot, forbidden)
    except BrainError:
        slot.record.leases.pop()
        raise
    else:
        slot.record.leases.pop()
        slot.record.keys_forbidden = False
        if slot.pending.id:
            slot.record.issued[slot.pending.id] = time.time()


def prove(slot: InstanceCredential) -> None:
    try:
        if slot.pending:
            slot.store.prove(slot.account, slot.pending, fresh=True)
    except CredentialRefused as error:
        slot.pending = None
        raise BrainError(f"{error}, so it was not delivered") from error


def _do_without_a_key(slot: InstanceCredential, forbidden: KeysForbidden) -> None:
    slot.record.keys_forbidden = True
    slot.changes += forbidden.changes
    slot.pending = slot.supplied
    if slot.pending is None:
        slot.warnings.append(str(forbidden))
        copy = f"Copy the file that gcloud names to {slot.holding.supplied_path} with mode 0600, and run this again."
        slot.steps += [*forbidden.steps, *([copy] if slot.identity.impersonator else [])]


def delete_disabled(slot: InstanceCredential, holdings: HostCredentials, check: bool) -> None:
    for credential_id in slot.spare:
        info = slot.listed.get(credential_id)
        if slot.users(holdings, credential_id):
            continue
        if info and info.disabled:
            if not check:
                slot.store.delete(slot.account, credential_id)
            slot.changes.append(f"delete credential {credential_id}")
            del slot.listed[credential_id]
            slot.forget(credential_id)
        elif info is None and not slot.is_settling(credential_id):
            slot.forget(credential_id)


def disable_spare(slot: InstanceCredential, holdings: HostCredentials, check: bool) -> None:
    in_use = {credential_id: slot.users(holdings, credential_id) for credential_id in slot.spare}
    for credential_id, users in in_use.items():
        if not users:
            _disable(slot, credential_id, check)
    if not any(in_use.values()):
        slot.record.switched = 0


def revoke_all(slot: InstanceCredential, check: bool) -> None:
    for credential_id in slot.record.issued:
        _disable(slot, credential_id, check)
    slot.pending = None


def disable_former(slot: InstanceCredential, holdings: HostCredentials, check: bool) -> None:
    """Only in the project that the instance uses now: a host's records never choose where the operator's token goes."""
    for former in list(slot.record.former):
        if holdings.users([*former["issued"], *former["files"].values()]):
            continue
        was, ids = Identity(**former["identity"]), list(filter(is_plain_id, former["issued"]))
        if location_of(was) != location_of(slot.identity) or not is_plain_id(was.account):
            slot.steps.append(f"Remove its former account {was.address}, which {', '.join(ids)} can still use.")
            slot.record.former.remove(former)
            continue
        [account] = slot.store.inspect([replace(slot.identity, account=was.account)])
        if account.id and not check:
            for credential_id in ids:
                slot.store.disable(account, credential_id)
        slot.record.former.remove(former)
        slot.changes.append(f"{_verb(slot)} this host's credentials for its former account {was.account}")
        slot.steps.append(f"If nothing else uses {was.address}, remove it with {was.store}_identity.")


def _verb(slot: InstanceCredential) -> str:
    """Only Google can enable a credential again."""
    return "disable" if slot.identity.store == "google" else "revoke"


def _disable(slot: InstanceCredential, credential_id: str, check: bool) -> None:
    info = slot.listed.get(credential_id)
    if info and info.disabled:
        return
    if not check:
        slot.store.disable(slot.account, credential_id)
    if info:
        slot.listed[credential_id] = replace(info, disabled=True)
        slot.changes.append(f"{_verb(slot)} credential {credential_id}")
