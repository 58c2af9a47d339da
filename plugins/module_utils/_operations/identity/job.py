"""What provisioning is asked to do, for `site` or `rotate`, and the report of what it did."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..._base.errors import Fault, Refused
from ..._plan.identities import edited_keys
from ..._secret_backends.interface import Account
from ..._session.report import Report
from ..._settings.host import Host
from ..._settings.identity import Identity
from .credentials import HostCredentials

HOW_TO_AUTHENTICATE = {
    "google": "export BINABIK_OPERATOR_TOKEN=$(gcloud auth print-access-token)",
    "infisical": "export INFISICAL_TOKEN, or INFISICAL_UNIVERSAL_AUTH_CLIENT_ID and _CLIENT_SECRET",
}


# By kind of secret store: `token` or, for Infisical, `client_id` and `client_secret`.
OperatorAuth = Mapping[str, Mapping[str, str]]


@dataclass(frozen=True)
class Job:
    identities: Sequence[Identity]
    operator_auth: OperatorAuth = field(repr=False)
    # Identities to remove, by instance.
    absent: Mapping[str, Identity] = field(default_factory=dict)
    check: bool = False
    take_over: Sequence[str] = ()
    # Replace working credentials too: all, or those older than so many days.
    rotate: bool = False
    older_than: float = 0
    emergency: bool = False
    # In an emergency, also replace each account. Nothing less ends the tokens that it has been issued.
    end_tokens: bool = False
    # Recreate the brains whose credential changed. Otherwise the caller does, and the next job retires the old one.
    deploy: bool = False
    # For a rotation whose caller recreates the brains, with other new secrets: the job before that, and the one after.
    deploy_follows: bool = False
    after_deploy: bool = False
    # Record the provider keys that the brains could read, and fail until those have been replaced.
    compromised: bool = False
    # The ids of robots that still have a brain, here or elsewhere, and so keep their own account.
    robots_in_use: Collection[str] = ()


@dataclass
class IdentityReport(Report):
    """Each line begins with its instance's name."""

    # What only a person can do.
    steps: list[str] = field(default_factory=list)
    # By instance: account, credential (its id), secrets_file.
    identities: dict[str, dict[str, str]] = field(default_factory=dict)
    # Instances whose secrets file changed, or would.
    delivered: list[str] = field(default_factory=list)
    # Another job has work to do once the brains have been deployed.
    unfinished: bool = False
    # The brains that the caller has to recreate, after a job with `deploy_follows`.
    to_recreate: list[str] = field(default_factory=list)

    def add_changes(self, name: str, changes: Iterable[str]) -> None:
        for change in changes:
            self.add_change(f"{name}: {change}")

    def add_account(self, account: Account) -> None:
        """Report what a secret store did to an account, and what it found wrong."""
        identity = account.identity
        self.add_changes(identity.name, account.changes)
        self.warnings += [f"{identity.name}: {identity.account} {problem}" for problem in account.problems]

    def body(self) -> list[str]:
        return [*self.actions(), *(f"To do, {step}" for step in self.steps)]

    def as_dict(self) -> dict[str, Any]:
        return {
            "changes": self.actions(),
            "notices": self.warnings,
            "steps": self.steps,
            "identities": self.identities,
            "pending_identities": self.delivered,
            "unfinished": self.unfinished,
            "to_recreate": self.to_recreate,
        }


def site_job(job: Job, host: Host, on_host: HostCredentials) -> Job:
    identities, absent = [], {}
    for instance in host.instances:
        name, identity = instance.name, instance.identity
        if not (identity and identity.store in job.operator_auth and host.selects(name)):
            continue
        # A held or busy brain goes on running as it was started, so its account and grant stay as they are.
        is_held = name in on_host.containers and (host.holds(instance) or name in on_host.obstacles)
        if not instance.present:
            if not is_held:
                absent[name] = identity
        elif not (is_held and edited_keys(identity, on_host.instances[name].record.identity)):
            identities.append(identity)
    in_use = {*job.robots_in_use, *(instance.identity.robot_id for instance in host.present if instance.identity)}
    return replace(job, identities=identities, absent=absent, robots_in_use=in_use)


def rotation_job(job: Job, host: Host, on_host: HostCredentials) -> tuple[Job, IdentityReport]:
    """The job, and what there is to say of the instances that it leaves out."""
    identities, left_out = [], IdentityReport()
    # In an emergency, a credential that stays in use is a failure.
    missed = left_out.errors if job.emergency else left_out.warnings
    for instance in (one for one in host.present if host.selects(one.name)):
        name, identity, stored = instance.name, instance.identity, on_host.instances[instance.name]
        if identity is None:
            continue
        if not (stored.record.identity or stored.entries):
            left_out.warnings.append(f"{name}: has no credential to rotate; run site with an operator token")
        elif host.holds(instance) and not job.emergency:
            left_out.warnings.append(f"{name}: is held, and so was not rotated; name it with -e brain_only={name}")
        elif name in on_host.obstacles and not (job.emergency or edited_keys(identity, stored.record.identity)):
            problem = f"{name}: was not rotated, since it is {on_host.obstacles[name]}"
            (left_out.errors if name in host.only else left_out.warnings).append(problem)
        elif edited := " and ".join(edited_keys(identity, stored.record.identity)):
            left_out.errors.append(f"{name}: was not rotated, since its {edited} changed; run site, or undo the edit")
        else:
            identities.append(identity)
    declared = {instance.name for instance in host.present if instance.identity}
    for name, markers in sorted(on_host.containers.items()):
        if markers and name not in declared and host.selects(name):
            missed.append(f"{name}: was not rotated, since the inventory does not declare its identity")
    if missing := sorted({identity.store for identity in identities} - job.operator_auth.keys()):
        raise Refused(
            Fault("", store, f"rotation needs an operator token: {HOW_TO_AUTHENTICATE[store]}") for store in missing
        )
    deploy = not (job.deploy_follows or job.after_deploy)
    return replace(job, identities=identities, rotate=not job.after_deploy, deploy=deploy), left_out
