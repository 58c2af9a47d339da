"""Provision and rotate a host's identities, in any secret store."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy

from ..._base.clock import DAY
from ..._base.errors import BrainError, Fault, Refused
from ..._base.parallel import in_parallel
from ..._secret_backends.connect import open_store
from ..._secret_backends.interface import Account, Credential, Location, SecretStore, by_location, principals_of
from ..._settings.identity import Identity
from . import instance_credential
from .credentials import CredentialStorage, Deployed, HostCredentials, Update
from .instance_credential import InstanceCredential
from .job import Job, Outcome

Opener = Callable[[Location, Mapping[str, str]], SecretStore]


class SecretStores:
    def __init__(self, authority: Mapping[str, Mapping[str, str]], opener: Opener) -> None:
        self._authority, self._opener = authority, opener
        self._open: dict[Location, SecretStore] = {}

    def ensure(self, job: Job, holdings: HostCredentials, outcome: Outcome) -> list[InstanceCredential]:
        """Make the accounts and their grants, and return a slot for each that keeps its credential here."""
        faults = [
            Fault(
                identity.name, key, "is set by the inventory and by `identity`; take it out of brain_instance_secrets"
            )
            for identity in job.identities
            for key in holdings.instances[identity.name].declared
        ]
        if faults:
            raise Refused(faults)
        groups = by_location(principals_of(job.identities))
        # One project's refusal must come before another's first change.
        if not job.check:
            for location in list(groups)[1:]:
                self._ensure(location, groups[location], job, holdings, check=True)
        slots, kept_here = [], set(job.identities)
        for location, identities in groups.items():
            for account in self._ensure(location, identities, job, holdings, check=job.check):
                name = account.identity.name
                if account.identity in kept_here:
                    slots.append(InstanceCredential(self._at(location), account, holdings.instances[name]))
                else:
                    _report_robot(account, outcome)
        return slots

    def remove_absent(self, job: Job, holdings: HostCredentials, keeper: CredentialStorage, outcome: Outcome) -> None:
        """Remove the accounts of instances that are gone. A robot's account stays, since the robot uses it."""
        wanted = {identity.address for identity in job.identities}
        doomed = []
        for name, identity in job.absent.items():
            if identity.address in wanted:
                continue
            if name in holdings.containers and not job.check:
                outcome.unfinished = True
            else:
                doomed.append(identity)
        updates = {}
        for location, identities in by_location(doomed).items():
            for account in self._at(location).remove(identities, owner=holdings.owner, check=job.check):
                name = account.identity.name
                outcome.add(account)
                if (record := holdings.instances[name].record).identity:
                    updates[name] = Update(record, clear=True, changes=account.changes)
        if updates and not job.check:
            keeper.write(updates)

    def _ensure(
        self, location: Location, identities: Sequence[Identity], job: Job, holdings: HostCredentials, *, check: bool
    ) -> list[Account]:
        store = self._at(location)
        held = [
            identity.name
            for identity in identities
            if (holding := holdings.instances[identity.name]).file
            and store.recognise(Account(identity, ""), holding.entries, holding.file)
        ]
        take_over = [*job.take_over, *job.absent]
        return store.ensure(identities, owner=holdings.owner, check=check, take_over=take_over, held=held)

    def _at(self, location: Location) -> SecretStore:
        if location not in self._open:
            self._open[location] = self._opener(location, self._authority.get(location.store, {}))
        return self._open[location]


def _report_robot(account: Account, outcome: Outcome) -> None:
    identity = account.identity
    outcome.add(account)
    if not account.credentials:
        outcome.steps.append(
            f"{identity.name}: {identity.account} has no credential yet; run provision-identity on the robot"
        )


def provision(
    job: Job, keeper: CredentialStorage, opener: Opener = open_store, holdings: HostCredentials | None = None
) -> Outcome:
    """Raises BrainError if the accounts cannot be had. After that, one instance's failure does not stop the others.

    `holdings` saves a read, for a caller that has just made one.
    """
    return _Run(job, keeper, SecretStores(job.authority, opener), holdings).run()


class _Run:
    def __init__(
        self, job: Job, keeper: CredentialStorage, stores: SecretStores, holdings: HostCredentials | None
    ) -> None:
        self._job, self._keeper, self._stores = job, keeper, stores
        self._outcome = Outcome()
        self._holdings = holdings or keeper.read([*(identity.name for identity in job.identities), *job.absent])
        self._slots: list[InstanceCredential] = []

    def run(self) -> Outcome:
        job = self._job
        self._slots = self._stores.ensure(job, self._holdings, self._outcome)
        self._stores.remove_absent(job, self._holdings, self._keeper, self._outcome)
        causes: dict[str, str] = {}
        self._step(self._slots, lambda slot: causes.update({slot.name: self._examine(slot)}))
        needy = [slot for slot in self._slots if causes.get(slot.name)]
        if job.emergency:
            for slot in needy:
                slot.record.owed_a_container |= slot.name in self._holdings.containers
            self._save(needy)
            self._step(needy, lambda slot: instance_credential.revoke_all(slot, job.check))
        if job.check:
            self._step(needy, lambda slot: _predict(slot, causes[slot.name]))
        else:
            self._issue(needy, causes)
        self._deliver({slot.name: slot.current for slot in self._slots if _entries_differ(slot) and slot.current})
        if job.deploy:
            self._deploy()
        self._step(self._slots, self._retire)
        self._save(self._slots)
        return self._report()

    def _examine(self, slot: InstanceCredential) -> str:
        """Tidy up after earlier runs, and say why the instance needs a new credential, if it does."""
        job = self._job
        slot.settle_leases()
        instance_credential.delete_disabled(slot, self._holdings, job.check)
        if slot.pending and slot.defect(slot.pending):
            slot.pending = None
        if slot.pending and slot.pending.id:
            slot.record.issued.setdefault(slot.pending.id, time.time())
        if defect := slot.defect(slot.current):
            return defect
        if slot.account.changes and slot.current and not (job.check or job.emergency):
            # A brain that starts before its changed grant has spread would find its identity refused.
            slot.store.prove(slot.account, slot.current, fresh=True)
        if slot.current and slot.current.keyless:
            return _examine_keyless(slot, slot.current, job)
        if job.emergency and slot.current and slot.current.id not in slot.listed:
            raise BrainError("was not revoked: its credential is too new for the store to show; run again in a minute")
        if job.emergency:
            return "emergency rotation"
        if slot.pending:
            return "finishing an interrupted run"
        resumed = job.deploy and time.time() - slot.record.switched < DAY
        due = job.rotate and not resumed and (not job.older_than or slot.age > job.older_than * DAY)
        return "rotation" if due else ""

    def _issue(self, needy: Sequence[InstanceCredential], causes: Mapping[str, str]) -> None:
        empty = [slot for slot in needy if slot.pending is None and not slot.failure]
        for slot in empty:
            slot.open_lease()
        self._save(empty)
        self._step(empty, instance_credential.mint)
        # A private key is shown only once, so it is saved before anything else can fail.
        for slot in self._save(empty):
            if slot.pending and slot.pending.id:
                slot.store.delete(slot.account, slot.pending.id)
        self._step(needy, instance_credential.prove)
        proven = {slot.name: slot.pending for slot in needy if slot.pending and not slot.failure}
        for slot in needy:
            if slot.name in proven:
                slot.changes.append(f"deliver {_describe(proven[slot.name])} ({causes[slot.name]})")
                slot.record.switched = time.time() if slot.current else 0
                slot.current, slot.pending, slot.delivered = slot.pending, None, True
        self._save(self._slots, proven)

    def _deliver(self, credentials: Mapping[str, Credential]) -> None:
        """Correct the entries around a credential that itself is fine."""
        slots = [slot for slot in self._slots if slot.name in credentials and not slot.failure]
        for slot in slots:
            slot.changes.append(f"update {slot.holding.secrets_file}")
            slot.delivered = True
        self._save(slots, credentials)

    def _deploy(self) -> None:
        names = [slot.name for slot in self._slots if not slot.failure and self._needs_deploy(slot)]
        deployed = Deployed(dict.fromkeys(names, "recreate the brain, then disable its old credential"))
        if names and not self._job.check:
            deployed = self._keeper.deploy(names, emergency=self._job.emergency)
            if deployed.failure:
                self._outcome.failures.append(deployed.failure)
            self._holdings = self._keeper.read([])
        for slot in self._slots:
            if slot.name in deployed.happened:
                slot.changes.append(deployed.happened[slot.name])

    def _needs_deploy(self, slot: InstanceCredential) -> bool:
        if slot.name not in self._holdings.containers:
            return slot.record.owed_a_container
        return slot.delivered or slot.name in self._users_of_spare(slot)

    def _retire(self, slot: InstanceCredential) -> None:
        job = self._job
        instance_credential.disable_spare(slot, self._holdings, job.check)
        instance_credential.disable_former(slot, self._holdings, job.check)
        if job.rotate and slot.steps:
            raise BrainError("was not rotated, since no new key can be made")
        users = ", ".join(self._users_of_spare(slot))
        if slot.name in self._holdings.containers and not users:
            slot.record.owed_a_container = False
        if users and job.deploy and not job.check:
            kind = "revoked credential" if job.emergency else "old credential, which therefore was not disabled"
            raise BrainError(f"the container of {users} still has the {kind}")
        if users and job.rotate and not job.deploy:
            slot.steps.append(f"Restart {users}. The old credential works until the next run disables it.")

    def _users_of_spare(self, slot: InstanceCredential) -> list[str]:
        return sorted({user for spare in slot.spare for user in slot.users(self._holdings, spare)})

    def _step(self, slots: Iterable[InstanceCredential], step: Callable[[InstanceCredential], None]) -> None:
        def attempt(slot: InstanceCredential) -> None:
            try:
                step(slot)
            except BrainError as error:
                slot.failure = str(error)

        in_parallel(attempt, [slot for slot in slots if not slot.failure])

    def _save(
        self, slots: Iterable[InstanceCredential], deliver: Mapping[str, Credential] | None = None
    ) -> list[InstanceCredential]:
        """Write what changed to the host. Returns the slots that another run has taken over."""
        deliver = deliver or {}
        dirty = [slot for slot in slots if slot.name in deliver or (slot.record, slot.pending) != slot.saved]
        if self._job.check or not dirty:
            return []
        overtaken = self._keeper.write({slot.name: slot.update(deliver.get(slot.name)) for slot in dirty})
        for slot in dirty:
            if slot.name in overtaken:
                slot.failure = "another run is changing its credential; run again when that is done"
                slot.delivered = False
            else:
                slot.record.revision += 1
            slot.saved = (deepcopy(slot.record), slot.pending)
        return [slot for slot in dirty if slot.name in overtaken]

    def _report(self) -> Outcome:
        outcome = self._outcome
        for slot in self._slots:
            slot.report(outcome, emergency=self._job.emergency)
            outcome.unfinished |= bool(self._users_of_spare(slot) or (slot.delivered and slot.record.former))
        return outcome


def _examine_keyless(slot: InstanceCredential, current: Credential, job: Job) -> str:
    if job.emergency:
        raise BrainError(f"has no key to revoke; disable the account {slot.account.id} to cut it off")
    supplied = slot.supplied
    slot.pending = supplied if supplied and supplied.file != current.file else None
    if job.rotate and not slot.pending:
        slot.warnings.append("has no key, so there is nothing to rotate")
    return "a new one was supplied" if slot.pending else ""


def _predict(slot: InstanceCredential, cause: str) -> None:
    if slot.record.keys_forbidden and not slot.supplied:
        slot.warnings.append("has no credential, since organisation policy forbade a key at the last attempt")
    else:
        slot.changes.append(f"deliver a new credential ({cause})")
        slot.delivered = True


def _entries_differ(slot: InstanceCredential) -> bool:
    return bool(
        slot.current and not slot.delivered and not slot.current.entries.items() <= slot.holding.entries.items()
    )


def _describe(credential: Credential) -> str:
    return "a keyless credential" if credential.keyless else f"credential {credential.id}"
