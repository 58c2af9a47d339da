"""The stores of one job, and the work that is done a whole project at a time."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from .._errors import Fault, Refused
from .connect import Location, by_location, principals_of
from .holdings import Holdings, Keeper, Update
from .job import Job, Outcome
from .settings import Identity
from .slot import Slot
from .store import Account, Store

Opener = Callable[[Location, Mapping[str, str]], Store]


class Stores:
    def __init__(self, authority: Mapping[str, Mapping[str, str]], opener: Opener) -> None:
        self._authority, self._opener = authority, opener
        self._open: dict[Location, Store] = {}

    def ensure(self, job: Job, holdings: Holdings, outcome: Outcome) -> list[Slot]:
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
                    slots.append(Slot(self._at(location), account, holdings.instances[name]))
                else:
                    _report_robot(account, outcome)
        return slots

    def remove_absent(self, job: Job, holdings: Holdings, keeper: Keeper, outcome: Outcome) -> None:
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
        self, location: Location, identities: Sequence[Identity], job: Job, holdings: Holdings, *, check: bool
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

    def _at(self, location: Location) -> Store:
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
