"""What provisioning is asked to do, for `site` or `rotate`, and with whose authority."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..._base.errors import Fault, Refused
from ..._plan.identities import edited_keys
from ..._secret_backends.interface import Account
from ..._settings.host import Host
from ..._settings.identity import Identity
from .credentials import HostCredentials

REMEDIES = {
    "google": "export BINABIK_OPERATOR_TOKEN=$(gcloud auth print-access-token)",
    "infisical": "export INFISICAL_TOKEN, or INFISICAL_UNIVERSAL_AUTH_CLIENT_ID and _CLIENT_SECRET",
}
_INFISICAL_VARIABLES = {
    "token": "INFISICAL_TOKEN",
    "client_id": "INFISICAL_UNIVERSAL_AUTH_CLIENT_ID",
    "client_secret": "INFISICAL_UNIVERSAL_AUTH_CLIENT_SECRET",
}


def read_operator_auth(
    environ: Mapping[str, str], token: str | None = None, infisical: Mapping[str, str] | None = None
) -> dict[str, dict[str, str]]:
    """By kind of store, leaving out those for which the operator gave nothing."""
    given: dict[str, Mapping[str, str | None]] = {
        "google": {"token": token or environ.get("BINABIK_OPERATOR_TOKEN")},
        "infisical": infisical or {key: environ.get(variable) for key, variable in _INFISICAL_VARIABLES.items()},
    }
    found = {
        store: {key: str(value).strip() for key, value in values.items() if value} for store, values in given.items()
    }
    return {store: values for store, values in found.items() if values}


def wants_provisioning(host: Host, stores: Collection[str]) -> bool:
    """Whether an operator with authority over these stores has anything to do here."""
    return any(one.identity and one.identity.store in stores and host.selects(one.name) for one in host.instances)


@dataclass(frozen=True)
class Job:
    identities: Sequence[Identity]
    # The operator's, by kind of store.
    authority: Mapping[str, Mapping[str, str]] = field(repr=False)
    # Identities to remove, by instance.
    absent: Mapping[str, Identity] = field(default_factory=dict)
    check: bool = False
    take_over: Sequence[str] = ()
    # Replace working credentials too: all, or those older than so many days.
    rotate: bool = False
    older_than: float = 0
    emergency: bool = False
    # Recreate the brains whose credential changed. Otherwise the caller does, and the next job retires the old one.
    deploy: bool = False

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Job:
        identities = [Identity(**identity) for identity in data["identities"]]
        absent = {name: Identity(**identity) for name, identity in data["absent"].items()}
        return cls(**{**data, "identities": identities, "absent": absent})


@dataclass
class Outcome:
    """Holds no secret. Each line begins with its instance's name."""

    changes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # What only a person can do.
    steps: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    # By instance: account, credential (its id), secrets_file.
    identities: dict[str, dict[str, str]] = field(default_factory=dict)
    # Instances whose secrets file changed, or would.
    delivered: list[str] = field(default_factory=list)
    # Another job has work to do once the brains have been deployed.
    unfinished: bool = False

    def add(self, account: Account) -> None:
        """Report what a store did to an account, and what it found wrong."""
        identity = account.identity
        self.changes += [f"{identity.name}: {change}" for change in account.changes]
        self.warnings += [f"{identity.name}: {identity.account} {problem}" for problem in account.problems]


def site_job(job: Job, host: Host, holdings: HostCredentials) -> Job:
    identities, absent = [], {}
    for instance in host.instances:
        name, identity = instance.name, instance.identity
        if not (identity and identity.store in job.authority and host.selects(name)):
            continue
        # A held brain goes on running as it was started, so its account and grant stay as they are.
        is_held = host.holds(instance) and name in holdings.containers
        if not instance.present:
            if not is_held:
                absent[name] = identity
        elif not (is_held and edited_keys(identity, holdings.instances[name].record.identity)):
            identities.append(identity)
    return replace(job, identities=identities, absent=absent)


def rotation_job(job: Job, host: Host, holdings: HostCredentials) -> tuple[Job, Outcome]:
    """The job, and what there is to say of the instances that it leaves out."""
    identities, left_out = [], Outcome()
    # In an emergency, a credential that stays in use is a failure.
    missed = left_out.failures if job.emergency else left_out.warnings
    for instance in (one for one in host.present if host.selects(one.name)):
        name, identity, holding = instance.name, instance.identity, holdings.instances[instance.name]
        if identity is None:
            continue
        if not (holding.record.identity or holding.entries):
            left_out.warnings.append(f"{name}: has no credential to rotate; run site with an operator token")
        elif host.holds(instance) and not job.emergency:
            left_out.warnings.append(f"{name}: is held, and so was not rotated; name it with -e brain_only={name}")
        elif edited := " and ".join(edited_keys(identity, holding.record.identity)):
            left_out.failures.append(f"{name}: was not rotated, since its {edited} changed; run site, or undo the edit")
        else:
            identities.append(identity)
    declared = {instance.name for instance in host.present if instance.identity}
    for name, marks in sorted(holdings.containers.items()):
        if marks and name not in declared and host.selects(name):
            missed.append(f"{name}: was not rotated, since the inventory does not declare its identity")
    if missing := sorted({identity.store for identity in identities} - job.authority.keys()):
        raise Refused(Fault("", store, f"rotation needs an operator token: {REMEDIES[store]}") for store in missing)
    return replace(job, identities=identities, rotate=True, deploy=True), left_out
