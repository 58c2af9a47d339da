"""Judge a host's identities: what the store says of each, and what the credential on the host can really do."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..._base.clock import DAY
from ..._base.errors import BrainError
from ..._base.parallel import in_parallel
from ..._base.text import name_some
from ..._secret_backends.connect import open_store
from ..._secret_backends.interface import (
    Account,
    Credential,
    CredentialInfo,
    Location,
    SecretStore,
    SecretVersions,
    by_location,
    owner_of,
    principals_of,
)
from ..._settings.identity import Identity, may_read
from ..identity.credentials import HostCredentials
from ..identity.instance_credential import InstanceCredential, exposure_problem
from ..identity.job import HOW_TO_AUTHENTICATE, OperatorAuth
from ..identity.provision import Opener
from .report import AuditedIdentity, AuditReport, Key

_EXPIRY_WARNING_DAYS = 14
_BREACHES = {"read other": "can read", "list": "can list", "write": "can write"}


@dataclass(frozen=True)
class Auditor:
    on_host: HostCredentials
    operator_auth: OperatorAuth = field(repr=False)
    # Every identity on the host: whose secrets each one must be denied.
    host_identities: Sequence[Identity]
    max_age_days: float
    opener: Opener = open_store

    def audit(self, identities: Sequence[Identity]) -> list[AuditedIdentity]:
        groups = by_location(principals_of(identities))
        entries = [entry for location, group in groups.items() for entry in self._audit_project(location, group)]
        return sorted(entries, key=lambda entry: (entry.instance, entry.kind))

    def _audit_project(self, location: Location, identities: Sequence[Identity]) -> list[AuditedIdentity]:
        """A store that cannot be asked is a finding: an audit never passes for want of looking."""
        entries = [AuditedIdentity(one.name, one.kind, one.store, one.project, one.account) for one in identities]
        try:
            if not self.operator_auth.get(location.store):
                raise BrainError(f"no operator token was given; {HOW_TO_AUTHENTICATE[location.store]}")
            store = self.opener(location, self.operator_auth[location.store])
            accounts = store.inspect(identities)
            versions = store.secret_versions(lambda name: any(_reads(one, name) for one in identities))
        except BrainError as error:
            for entry in entries:
                entry.flag("unchecked", f"{entry.account} was not checked: {error}")
            return entries
        in_parallel(lambda pair: self._audit_account(store, *pair), zip(accounts, entries, strict=True))
        for account, entry in zip(accounts, entries, strict=True):
            if account.id and account.identity.kind == "brain":
                self._judge_provider_keys(account.identity, versions, entry)
        return entries

    def audit_removed(self, identities: Sequence[Identity]) -> AuditReport:
        """Look for accounts that should have gone with their brains."""
        report, what = AuditReport(), "no account has outlived its brain"
        for location, group in by_location(identities).items():
            names = name_some([identity.account for identity in group])
            if not self.operator_auth.get(location.store):
                report.add_untried("", "left behind", what, f"no token was given for {names}", [], is_finding=False)
                continue
            try:
                accounts = self.opener(location, self.operator_auth[location.store]).inspect(group)
            except BrainError as error:
                report.add_untried("", "left behind", what, str(error), [], is_finding=True)
                continue
            remedy = "keep its `identity` with state: absent, and run site with an operator token"
            left = [
                one.identity for one in accounts if one.id and one.owner == owner_of(one.identity, self.on_host.owner)
            ]
            problems = [f"{one.account} still exists, although the brain {one.name} is gone; {remedy}" for one in left]
            report.add_check("", "left behind", f"{what} ({names})", problems)
        return report

    def _judge_provider_keys(
        self, identity: Identity, versions: Mapping[str, SecretVersions], entry: AuditedIdentity
    ) -> None:
        entry.checked["old version"] = "it can read no replaced version of a provider key"
        remedy = "if it leaked, rotate with brain_rotate=provider_keys and brain_rotate_emergency=true"
        for name, found in versions.items():
            if found.old and _reads(identity, name):
                entry.flag("old version", f"the replaced version {', '.join(found.old)} of {name} is enabled; {remedy}")
        exposed = self.on_host.instances[identity.name].record.exposed
        entry.checked["leak"] = "every key that it could read while compromised has been replaced"
        if unreplaced := [name for name, found in versions.items() if found.current == (exposed.get(name) or None)]:
            entry.flag("leak", exposure_problem(unreplaced))

    def _audit_account(self, store: SecretStore, account: Account, entry: AuditedIdentity) -> None:
        entry.checked["account"] = "it exists, and belongs to this host"
        if not account.id:
            entry.flag("account", f"{entry.account} does not exist; run site with an operator token")
            return
        if account.owner != owner_of(account.identity, self.on_host.owner):
            entry.flag("account", f"{entry.account} belongs to {account.owner or 'nobody on record'}, not to this host")
        entry.checked["grant"] = "it has its own grant, and no other"
        entry.checked["key age"] = f"no working key is over {self.max_age_days:g} days old or about to expire"
        entry.checked["unknown key"] = "it has no key that someone else made"
        for problem in account.problems:
            entry.flag("grant", f"{entry.account} {problem}")
        if account.identity.kind == "robot":
            self._judge_robot_keys(account, entry)
            return
        instance = InstanceCredential(store, account, self.on_host.instances[entry.instance])
        entry.checked["old key"] = "no replaced key still works"
        entry.checked["credential"] = "the host and the container have its working credential"
        self._judge_keys(instance, entry)
        if credential := self._usable_credential(instance, entry):
            if not credential.keyless:
                entry.checked["proof"] = "its credential reads its own secrets, and cannot read others, list or write"
            try:
                entry.proofs = store.probe(account, credential, self.host_identities)
            except BrainError as error:
                entry.flag("proof", f"the credential on the host could not be tried: {error}")
            _judge_proofs(entry)

    def _judge_keys(self, instance: InstanceCredential, entry: AuditedIdentity) -> None:
        for info in instance.listed.values():
            current = instance.current is not None and info.id == instance.current.id
            state = "in use" if current else "old" if info.id in instance.record.issued else "unknown"
            self._add_key(entry, info, state)
            if not info.disabled and state == "unknown":
                entry.flag("unknown key", f"key {info.id} was not made by this host; find who has it, and revoke it")
        for key_id in instance.unneeded:
            if users := instance.users(self.on_host, key_id):
                entry.flag("old key", f"the container of {', '.join(users)} still has the old key {key_id}; run rotate")
            elif key_id in instance.listed and not instance.listed[key_id].disabled:
                entry.flag("old key", f"key {key_id} is not in use and still works; run site with an operator token")
        for former in instance.record.former:
            entry.flag("old key", f"the keys of its former account {former.identity.account} still work")

    def _judge_robot_keys(self, account: Account, entry: AuditedIdentity) -> None:
        for info in account.credentials:
            self._add_key(entry, info, "robot's")
        if (active := sum(not info.disabled for info in account.credentials)) > 1:
            entry.flag("unknown key", f"{entry.account} has {active} working keys, and a robot needs one")
        entry.notes.append(f"the key of {entry.account} is on the robot, so it was not tried")

    def _add_key(self, entry: AuditedIdentity, info: CredentialInfo, state: str) -> None:
        age = max(0.0, time.time() - info.created) / DAY
        entry.keys.append(Key(info.id, int(age), "disabled" if info.disabled else state))
        if info.disabled:
            return
        if age > self.max_age_days:
            entry.flag("key age", f"key {info.id} is {int(age)} days old, over the limit of {self.max_age_days:g}")
        if info.expires is not None and info.expires < time.time() + _EXPIRY_WARNING_DAYS * DAY:
            entry.flag("key age", f"key {info.id} expires on {time.strftime('%Y-%m-%d', time.gmtime(info.expires))}")

    def _usable_credential(self, instance: InstanceCredential, entry: AuditedIdentity) -> Credential | None:
        """One that is known to be dead is not tried, since a failed login can count towards a lockout."""
        credential, path = instance.current, instance.stored.secrets_file
        if credential is None:
            entry.flag("credential", f"{path} has no credential of {entry.account}; run site with an operator token")
            return None
        info = instance.listed.get(credential.id)
        if not credential.keyless and (not credential.id or (info and info.disabled)):
            entry.flag("credential", f"the credential in {path} no longer works; run site with an operator token")
            return None
        if wrong := [key for key, value in credential.entries.items() if instance.stored.entries.get(key) != value]:
            entry.flag("credential", f"{path} differs from the inventory in {', '.join(wrong)}; run site")
        running = entry.instance in self.on_host.containers
        if running and credential.id and entry.instance not in instance.users(self.on_host, credential.id):
            entry.flag("credential", f"its container does not have the credential in {path}; name it in a run of site")
        return credential


def _reads(identity: Identity, secret_id: str) -> bool:
    return may_read(secret_id, identity.robot_id, identity.site_id)


def _judge_proofs(entry: AuditedIdentity) -> None:
    for proof in entry.proofs:
        what = " ".join(filter(None, [proof.target or "secrets", proof.detail and f"({proof.detail})"]))
        if proof.allowed is None and proof.skipped:
            entry.notes.append(f"{proof.action} was not tried: {proof.detail}")
        elif proof.allowed is None:
            entry.flag("proof", f"{proof.action} is unproven: {proof.detail}")
        elif proof.action == "read own" and not proof.allowed:
            entry.flag("proof", f"cannot read its own {what}")
        elif proof.action != "read own" and proof.allowed:
            entry.flag("proof", f"{_BREACHES[proof.action]} {what}")
