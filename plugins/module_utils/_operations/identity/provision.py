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
from ..._settings.identity import Identity, prefix_of
from . import instance_credential
from .credentials import CredentialStorage, DeployResult, HostCredentials, Update
from .instance_credential import InstanceCredential
from .job import IdentityReport, Job

Opener = Callable[[Location, Mapping[str, str]], SecretStore]


class SecretStores:
    def __init__(self, operator_auth: Mapping[str, Mapping[str, str]], opener: Opener) -> None:
        self._operator_auth, self._opener = operator_auth, opener
        self._open: dict[Location, SecretStore] = {}

    def ensure(self, job: Job, on_host: HostCredentials, report: IdentityReport) -> list[InstanceCredential]:
        """Make the accounts and their grants, and return each instance that keeps its credential here."""
        faults = [
            Fault(
                identity.name, key, "is set by the inventory and by `identity`; take it out of brain_instance_secrets"
            )
            for identity in job.identities
            for key in on_host.instances[identity.name].declared
        ]
        if faults:
            raise Refused(faults)
        groups = by_location(principals_of(job.identities))
        # One project's refusal must come before another's first change.
        if not job.check:
            for location in list(groups)[1:]:
                self._ensure(location, groups[location], job, on_host, check=True)
        instances, kept_here = [], set(job.identities)
        for location, identities in groups.items():
            for account in self._ensure(location, identities, job, on_host, check=job.check):
                name = account.identity.name
                if account.identity in kept_here:
                    instances.append(InstanceCredential(self._at(location), account, on_host.instances[name]))
                else:
                    _report_robot(account, report)
        return instances

    def remove_absent(
        self, job: Job, on_host: HostCredentials, storage: CredentialStorage, report: IdentityReport
    ) -> None:
        """Remove the accounts of instances that are gone, and that of a robot whose last brain it was."""
        wanted = {identity.address for identity in principals_of(job.identities)}
        gone, robots_in_use = [], {*job.robots_in_use, *(identity.robot_id for identity in job.identities)}
        for name, identity in job.absent.items():
            if name in on_host.containers and not job.check and identity.address not in wanted:
                report.unfinished = True
                robots_in_use.add(identity.robot_id)
            elif identity.address not in wanted:
                gone.append(identity)
        to_remove = [one for one in principals_of(gone) if one.kind == "brain" or one.robot_id not in robots_in_use]
        changes: dict[str, list[str]] = {}
        for location, identities in by_location(to_remove).items():
            for account in self._at(location).remove(identities, owner=on_host.owner, check=job.check):
                report.add_account(account)
                changes.setdefault(account.identity.name, []).extend(account.changes)
        for identity in (identity for identity in gone if changes.get(identity.name)):
            kept = f"its data and the secrets {prefix_of('robot', identity.robot_id)}* in {identity.project}"
            report.notes.append(f"{identity.name}: {kept} are kept; the playbook offboard deletes a customer's.")
        records = {name: on_host.instances[name].record for name in changes}
        updates = {
            name: Update(one, clear=True, changes=changes[name]) for name, one in records.items() if one.identity
        }
        if updates and not job.check:
            storage.write(updates)

    def _ensure(
        self, location: Location, identities: Sequence[Identity], job: Job, on_host: HostCredentials, *, check: bool
    ) -> list[Account]:
        store = self._at(location)
        held = [
            identity.name
            for identity in identities
            if (stored := on_host.instances[identity.name]).file
            and store.recognise(Account(identity, ""), stored.entries, stored.file)
        ]
        moved_here = [name for name, stored in on_host.instances.items() if stored.record.moved_here]
        take_over = [*job.take_over, *job.absent, *moved_here]
        return store.ensure(identities, owner=on_host.owner, check=check, take_over=take_over, held=held)

    def _at(self, location: Location) -> SecretStore:
        if location not in self._open:
            self._open[location] = self._opener(location, self._operator_auth.get(location.store, {}))
        return self._open[location]


def _report_robot(account: Account, report: IdentityReport) -> None:
    identity = account.identity
    report.add_account(account)
    if not account.credentials:
        report.steps.append(
            f"{identity.name}: {identity.account} has no credential yet; run provision-identity on the robot"
        )


def provision(
    job: Job, storage: CredentialStorage, opener: Opener = open_store, on_host: HostCredentials | None = None
) -> IdentityReport:
    """Raises BrainError if the accounts cannot be had. After that, one instance's failure does not stop the others.

    `on_host` saves a read, for a caller that has just made one.
    """
    return _Run(job, storage, SecretStores(job.operator_auth, opener), on_host).run()


class _Run:
    def __init__(
        self, job: Job, storage: CredentialStorage, stores: SecretStores, on_host: HostCredentials | None
    ) -> None:
        self._job, self._storage, self._stores = job, storage, stores
        self._report = IdentityReport(check=job.check)
        self._on_host = on_host or storage.read([*(identity.name for identity in job.identities), *job.absent])
        self._instances: list[InstanceCredential] = []

    def run(self) -> IdentityReport:
        job = self._job
        self._instances = self._stores.ensure(job, self._on_host, self._report)
        self._stores.remove_absent(job, self._on_host, self._storage, self._report)
        if not job.after_deploy:
            self._renew()
        if job.deploy:
            self._deploy()
        self._for_each(self._instances, self._retire)
        self._save(self._instances)
        return self._finish()

    def _renew(self) -> None:
        job, causes = self._job, dict[str, str]()
        self._for_each(self._instances, lambda instance: causes.update({instance.name: self._examine(instance)}))
        due = [instance for instance in self._instances if causes.get(instance.name)]
        if job.emergency:
            for instance in due:
                instance.record.owed_a_container |= instance.name in self._on_host.containers
            self._save(due)
            self._for_each(due, lambda instance: instance_credential.revoke_all(instance, job.check))
            if job.end_tokens:
                self._replace_accounts([instance for instance in due if not instance.failure])
            for instance in due if job.compromised else ():
                try:
                    instance_credential.note_exposure(instance)
                except BrainError as error:
                    self._report.errors.append(
                        f"{instance.name}: replace every provider key that it could read. {error}"
                    )
        if job.check:
            self._for_each(due, lambda instance: _predict(instance, causes[instance.name]))
        else:
            self._issue(due, causes)
        outdated = filter(_entries_differ, self._instances)
        self._deliver({instance.name: instance.current for instance in outdated if instance.current})

    def _examine(self, instance: InstanceCredential) -> str:
        """Tidy up after earlier runs, and say why the instance needs a new credential, if it does."""
        job = self._job
        instance.resolve_attempts()
        instance_credential.delete_disabled(instance, self._on_host, job.check)
        if instance.pending and instance.defect(instance.pending):
            instance.pending = None
        if instance.pending and instance.pending.id:
            instance.record.issued.setdefault(instance.pending.id, time.time())
        if defect := instance.defect(instance.current):
            return defect
        if instance.account.changes and instance.current and not (job.check or job.emergency):
            # A brain that starts before its changed grant has spread would find its identity refused.
            instance.store.prove(instance.account, instance.current, fresh=True)
        if instance.current and instance.current.keyless:
            return _examine_keyless(instance, instance.current, job)
        if job.emergency and not job.end_tokens and instance.current and instance.current.id not in instance.listed:
            raise BrainError("was not revoked: its credential is too new for the store to show; run again in a minute")
        if job.emergency:
            return "emergency rotation"
        if instance.pending:
            return "finishing an interrupted run"
        resumed = (job.deploy or job.deploy_follows) and time.time() - instance.record.switched < DAY
        due = job.rotate and not resumed and (not job.older_than or instance.age > job.older_than * DAY)
        return "rotation" if due else ""

    def _replace_accounts(self, instances: Sequence[InstanceCredential]) -> None:
        """That also ends the keys and grants that whoever had the credential may have added."""
        owner, by_name = self._on_host.owner, {instance.name: instance for instance in instances}
        for identities in by_location(instance.identity for instance in instances).values():
            store, group = by_name[identities[0].name].store, [by_name[identity.name] for identity in identities]
            try:
                if not self._job.check:
                    store.remove(identities, owner=owner, check=False)
                    accounts = store.ensure(identities, owner=owner, check=False, take_over=list(self._job.absent))
                    for instance, account in zip(group, accounts, strict=True):
                        instance.move_to(account)
            except BrainError as error:
                for instance in group:
                    instance.failure = f"its credentials were revoked, but its account was not replaced: {error}"
            else:
                for instance in group:
                    instance.changes.append(f"replace the account {instance.identity.account}, which ends its tokens")

    def _issue(self, due: Sequence[InstanceCredential], causes: Mapping[str, str]) -> None:
        empty = [instance for instance in due if instance.pending is None and not instance.failure]
        for instance in empty:
            instance.note_attempt()
        self._save(empty)
        self._for_each(empty, instance_credential.mint)
        # A private key is shown only once, so it is saved before anything else can fail.
        for instance in self._save(empty):
            if instance.pending and instance.pending.id:
                instance.store.delete(instance.account, instance.pending.id)
        self._for_each(due, instance_credential.prove)
        proven = {instance.name: instance.pending for instance in due if instance.pending and not instance.failure}
        for instance in due:
            if instance.name in proven:
                instance.changes.append(f"deliver {_describe(proven[instance.name])} ({causes[instance.name]})")
                instance.record.switched = time.time() if instance.current else 0
                instance.current, instance.pending, instance.delivered = instance.pending, None, True
        self._save(self._instances, proven)

    def _deliver(self, credentials: Mapping[str, Credential]) -> None:
        """Correct the entries around a credential that itself is fine."""
        instances = [instance for instance in self._instances if instance.name in credentials and not instance.failure]
        for instance in instances:
            instance.changes.append(f"update {instance.stored.secrets_file}")
            instance.delivered = True
        self._save(instances, credentials)

    def _deploy(self) -> None:
        names = [instance.name for instance in self._instances if not instance.failure and self._needs_deploy(instance)]
        deployed = DeployResult(dict.fromkeys(names, "recreate the brain, then disable its old credential"))
        if names and not self._job.check:
            deployed = self._storage.deploy(names, emergency=self._job.emergency)
            if deployed.failure:
                self._report.errors.append(deployed.failure)
            self._report.warnings += deployed.warnings
            self._report.changes.update({change: [] for change in deployed.changes})
            self._on_host = self._storage.read([])
        for instance in self._instances:
            if instance.name in deployed.happened:
                instance.changes.append(deployed.happened[instance.name])

    def _needs_deploy(self, instance: InstanceCredential) -> bool:
        if instance.name not in self._on_host.containers:
            return instance.record.owed_a_container
        return instance.delivered or instance.name in self._users_of_unneeded(instance)

    def _retire(self, instance: InstanceCredential) -> None:
        job = self._job
        instance_credential.disable_unneeded(instance, self._on_host, job.check)
        lacks_new_key = job.rotate and bool(instance.steps)
        instance_credential.disable_former(instance, self._on_host, job.check)
        if lacks_new_key:
            raise BrainError("was not rotated, since no new key can be made")
        users = ", ".join(self._users_of_unneeded(instance))
        if instance.name in self._on_host.containers and not users:
            instance.record.owed_a_container = False
        if job.after_deploy and job.compromised and not job.check:
            self._report.errors += instance_credential.follow_up_exposure(instance)
        if users and instance.name in self._on_host.deferred:
            instance.warnings.append("keeps its old credential, which goes on working until it has been recreated")
        elif users and (job.deploy or job.after_deploy) and not job.check:
            kind = "revoked credential" if job.emergency else "old credential, which therefore was not disabled"
            raise BrainError(f"the container of {users} still has the {kind}")
        if users and job.rotate and not (job.deploy or job.deploy_follows):
            instance.steps.append(f"Restart {users}. The old credential works until the next run disables it.")

    def _users_of_unneeded(self, instance: InstanceCredential) -> list[str]:
        return sorted({user for unneeded in instance.unneeded for user in instance.users(self._on_host, unneeded)})

    def _for_each(self, instances: Iterable[InstanceCredential], step: Callable[[InstanceCredential], None]) -> None:
        def attempt(instance: InstanceCredential) -> None:
            try:
                step(instance)
            except BrainError as error:
                instance.failure = str(error)

        in_parallel(attempt, [instance for instance in instances if not instance.failure])

    def _save(
        self, instances: Iterable[InstanceCredential], deliver: Mapping[str, Credential] | None = None
    ) -> list[InstanceCredential]:
        """Write what changed to the host. Returns the instances that another run has taken over."""
        deliver = deliver or {}
        dirty = [
            instance
            for instance in instances
            if instance.name in deliver or (instance.record, instance.pending) != instance.saved
        ]
        if self._job.check or not dirty:
            return []
        overtaken = self._storage.write(
            {instance.name: instance.update(deliver.get(instance.name)) for instance in dirty}
        )
        for instance in dirty:
            if instance.name in overtaken:
                instance.failure = "another run is changing its credential; run again when that is done"
                instance.delivered = False
            else:
                instance.record.revision += 1
            instance.saved = (deepcopy(instance.record), instance.pending)
        return [instance for instance in dirty if instance.name in overtaken]

    def _finish(self) -> IdentityReport:
        report = self._report
        for instance in self._instances:
            instance.add_to(report)
            if not instance.failure and self._needs_deploy(instance):
                report.to_recreate.append(instance.name)
            report.unfinished |= bool(
                self._users_of_unneeded(instance) or (instance.delivered and instance.record.former)
            )
        return report


def _examine_keyless(instance: InstanceCredential, current: Credential, job: Job) -> str:
    if job.emergency:
        if not job.check:
            instance.store.suspend(instance.account)
        instance.changes.append(f"disable the account {instance.account.id}")
        raise BrainError(
            "has no key to replace, so its account was disabled; once the login or VM that acts as it is safe again: "
            f"gcloud iam service-accounts enable {instance.account.id}"
        )
    supplied = instance.supplied
    instance.pending = supplied if supplied and supplied.file != current.file else None
    if job.rotate and not instance.pending:
        instance.warnings.append("has no key, so there is nothing to rotate")
    return "a new one was supplied" if instance.pending else ""


def _predict(instance: InstanceCredential, cause: str) -> None:
    if instance.record.keys_forbidden and not instance.supplied:
        instance.warnings.append("has no credential, since organisation policy forbade a key at the last attempt")
    else:
        instance.changes.append(f"deliver a new credential ({cause})")
        instance.delivered = True


def _entries_differ(instance: InstanceCredential) -> bool:
    return bool(
        instance.current
        and not instance.delivered
        and not instance.current.entries.items() <= instance.stored.entries.items()
    )


def _describe(credential: Credential) -> str:
    return "a keyless credential" if credential.keyless else f"credential {credential.id}"
