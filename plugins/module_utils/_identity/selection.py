"""Turn a host's settings into the job that `site` or `rotate` has for it."""

from __future__ import annotations

from dataclasses import replace

from .._errors import Fault, Refused
from .._settings.host import Host
from .authority import REMEDIES
from .holdings import Holding, Holdings
from .job import Job
from .settings import Identity


def site_job(job: Job, host: Host, holdings: Holdings) -> Job:
    identities, absent = [], {}
    for instance in host.instances:
        name, identity = instance.name, instance.identity
        if not host.selects(name):
            continue
        if instance.hold and not host.only and name in holdings.containers:
            # It goes on running as it was started, so its grant stays as it is.
            identity = (_recorded(holdings.instances[name]) or identity) if instance.present and identity else None
        elif not instance.present:
            absent[name] = identity
            continue
        if identity and identity.store in job.authority:
            identities.append(identity)
    return replace(job, identities=identities, absent=absent)


def rotation_job(job: Job, host: Host, holdings: Holdings) -> tuple[Job, list[str]]:
    """The job, and why it leaves instances out. It takes identities as they were provisioned: edits are `site`'s."""
    identities, skipped = [], []
    for instance in host.present:
        name = instance.name
        if not host.selects(name):
            continue
        holding = holdings.instances[name]
        identity = _recorded(holding) or (instance.identity if holding.entries else None)
        if identity and instance.hold and not (host.only or job.emergency):
            skipped.append(f"{name}: is held, and so was not rotated; name it with -e brain_only={name}")
        elif identity:
            identities.append(identity)
        elif instance.identity:
            skipped.append(f"{name}: has no credential to rotate; run site with an operator token")
        elif holding.entries:
            skipped.append(f"{name}: was not rotated, since the inventory does not declare its identity")
    unlisted = {name for name, marks in holdings.containers.items() if marks} - {one.name for one in host.instances}
    skipped += [
        f"{name}: was not rotated, since it is not in the inventory" for name in sorted(unlisted) if not host.only
    ]
    if missing := sorted({identity.store for identity in identities} - job.authority.keys()):
        raise Refused(Fault("", store, f"rotation needs an operator token: {REMEDIES[store]}") for store in missing)
    return replace(job, identities=identities, rotate=True, deploy=True), skipped


def _recorded(holding: Holding) -> Identity | None:
    return Identity(**holding.record.identity) if holding.record.identity else None
