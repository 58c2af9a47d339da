"""Turn a host's settings into the job that `site` or `rotate` has for it.

Identities come from the inventory alone. If a host's records could supply one, whoever controls that host could choose
where the operator's token goes, and whose secrets the host is granted.
"""

from __future__ import annotations

from dataclasses import replace

from .._errors import Fault, Refused
from .._settings.host import Host
from .authority import REMEDIES
from .holdings import Holdings
from .job import Job, Outcome
from .planning import edited_keys


def site_job(job: Job, host: Host, holdings: Holdings) -> Job:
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


def rotation_job(job: Job, host: Host, holdings: Holdings) -> tuple[Job, Outcome]:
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
