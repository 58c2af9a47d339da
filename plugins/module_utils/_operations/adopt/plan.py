"""Plan as `site` would, and amend the proposal until that plan has no fault and restarts nothing."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

from ..._base.errors import Fault, Refused
from ..._docker.spec import Container
from ..._files.disk import Disk
from ..._files.envfile import EnvFile
from ..._files.layout import Layout
from ..._plan.drift import Difference, differences
from ..._plan.env_files import plan_shared_env
from ..._plan.manifests import Manifests
from ..._plan.memory import desired_memory
from ..._plan.model import SWAPS, ContainerStep, DesiredContainer, FileChange, Observed, Plan
from ..._plan.planner import make_plan
from ..._plan.ports import front_binding
from ..._plan.request import Request
from ..._session.observe import observe, resolve_robots
from ..._session.session import Session
from ..._settings.contract import MEMORY
from ..._settings.fields import Invalid
from ..._settings.host import Host
from ..._settings.values import is_ip_address
from ..._state.records import InstanceRecord
from .brain import serve_entry_of
from .model import LegacyHost, Settings, merged
from .proposal import is_legacy, propose, with_inventory_values
from .risks import note_changes, note_dangers

Drift = dict[str, tuple[DesiredContainer, list[Difference]]]


class AdoptionPlan:
    """What an adoption has to save, in `state` and `files`. Making one writes nothing, and may raise `Refused`."""

    def __init__(self, session: Session, *, from_inventory: bool) -> None:
        self.session, self.from_inventory = session, from_inventory
        self.given = session.host if from_inventory else replace(session.host, instances=(), only=())
        self.listed = {instance.name for instance in self.given.instances}
        self.observed = seen = observe(session)
        self.containers = seen.fleet.containers
        self._inspect_images(live.spec.image for live in self.containers.values())
        self.state = deepcopy(session.state)
        self.legacy = LegacyHost(Layout(self.given, session.layout.account), seen.disk, seen.fleet, seen.tailnet)
        self.proposal = propose(self.legacy, self.state, self._known_settings())
        self.files: list[FileChange] = []
        if any(map(is_legacy, self.containers.values())):
            self._plan_adoption()

    def _known_settings(self) -> Settings:
        stored, declared = self.state.settings, self.given.declared
        if self.from_inventory:
            return merged(stored, declared)
        # BRAIN_STOP_TIMEOUT is for one command.
        return stored or {key: value for key, value in declared.items() if key != "stop_timeout"}

    def _plan_adoption(self) -> None:
        plan, drift = self._amend_until_stable()
        if self.listed:
            # That inventory is what `site` will read, whatever the containers would make of it.
            plan, as_listed = self._plan_with_baseline(replace(self.given, only=()), {*self.listed, MEMORY})
            drift.update(as_listed)
            if plan.faults:
                raise Refused(plan.faults)
        elif self.proposal.taken_over or self.from_inventory:
            self.state.settings = dict(plan.host.declared)
        if edits := self._edits():
            self.files = [*(each for each in plan.files if each.path.parts[-3:] == (".git", "info", "exclude")), *edits]
        for name, (desired, found) in sorted(drift.items()):
            note_dangers(self.legacy, name, self.containers[name], desired)
            note_changes(self.legacy, name, self.containers[name], desired, found)
        self._note_inventory_effects(plan)

    def _amend_until_stable(self) -> tuple[Plan, Drift]:
        while True:
            self.state = deepcopy(self.session.state)
            try:
                host = with_inventory_values(self.given, self.proposal.settings)
            except Refused as refusal:
                if not self._leave_out(refusal.faults):
                    raise
                continue
            plan, drift = self._plan_with_baseline(host, {*self.proposal.instances, MEMORY})
            if not self._hold(self._restarts(plan)) and not self._leave_out(plan.faults):
                return plan, drift

    def _plan_with_baseline(self, host: Host, names: Collection[str]) -> tuple[Plan, Drift]:
        containers = {
            name: live for name, live in self.containers.items() if name in names and self._needs_baseline(name)
        }
        for name in containers.keys() & self.proposal.taken_over.keys():
            if entry := serve_entry_of(self.legacy, name, front_binding(containers[name].spec)):
                self.state.serve = {port: each for port, each in self.state.serve.items() if each[0] != name}
                self.state.serve[str(entry[0])] = [name, entry[1]]
        layout = Layout(host, self.session.layout.account)
        request = Request(check=True, from_inventory=self.from_inventory)
        return record_baseline(layout, request, self._observed_for(layout), containers)

    def _needs_baseline(self, name: str) -> bool:
        """True for a container that is adopted now, and for one adopted earlier if an inventory is at hand."""
        return name in self.proposal.taken_over or (self.from_inventory and self.is_adopted(name))

    def is_adopted(self, name: str) -> bool:
        return name in self.state.instances and self.state.instances[name].adopted == self.containers[name].id

    def _observed_for(self, layout: Layout) -> Observed:
        seen, host = self.observed, layout.host
        disk = DiskAfterWrites({change.path: str(change.content) for change in self._edits()})
        robots = {each for each in map(Manifests(layout, disk).robot, host.present) if each and not is_ip_address(each)}
        seen.addresses = {**seen.addresses, **resolve_robots(robots - seen.addresses.keys(), seen.tailnet)}
        self._inspect_images([host.memory.image, *map(host.image_of, host.present)])
        return replace(seen, state=self.state, disk=disk)

    def _inspect_images(self, references: Iterable[str]) -> None:
        images = self.observed.fleet.images
        for reference in set(references) - images.keys():
            if image := images.setdefault(reference, self.session.engine.image(reference)):
                images[image.id] = image

    def _edits(self) -> list[FileChange]:
        changes = []
        for path, values in self.legacy.values_to_save.values():
            with suppress(Invalid):  # The plan refuses the file.
                text = EnvFile.parse(self.observed.disk.text(path)).edited(values)
                changes.append(FileChange(path, [f"{key} added" for key in values], text))
        return changes

    def _restarts(self, plan: Plan) -> list[ContainerStep]:
        """The old containers that `site` would still recreate: brains that memory refuses, and perhaps memory."""
        swaps = [step for step in plan.steps if step.action in SWAPS and step.live and is_legacy(step.live)]
        running = [step for step in swaps if step.live and step.live.is_up]
        return swaps if any(step.name == MEMORY for step in running) else running

    def _hold(self, steps: list[ContainerStep]) -> bool:
        instances = self.proposal.instances
        free = self.proposal.taken_over.keys() & {
            name for name, settings in instances.items() if not settings.get("hold")
        }
        for step in (steps := [step for step in steps if step.name in free]):
            instances[step.name]["hold"] = True
            problem = f"`site` would recreate it at once ({', '.join(step.causes)})"
            self.legacy.note(step.name, problem, "remove `hold` when its robot is idle", holds=True)
        return bool(steps)

    def _leave_out(self, faults: list[Fault]) -> bool:
        """Give up on each brain that has a fault. Raises `Refused` for the faults of the host, if those are all."""
        proposal = self.proposal
        own = [
            fault for fault in faults if fault.subject in proposal.taken_over and fault.subject in proposal.instances
        ]
        if not own and (blocking := [each for each in faults if each.subject not in proposal.instances]):
            raise Refused(blocking)
        names = {fault.subject for fault in own}
        self.legacy.findings = [finding for finding in self.legacy.findings if finding.subject not in names]
        for name in names:
            del proposal.instances[name]
            self.legacy.values_to_save.pop(name, None)
        for fault in (fault for fault in own if fault.subject not in self.listed):
            problem = replace(fault, subject="")
            fix = "correct that, or list it in the inventory by hand. Then adopt again"
            self.legacy.note(fault.subject, f"it is not adopted, and `site` leaves it alone: {problem}", fix)
        return bool(own)

    def _note_inventory_effects(self, plan: Plan) -> None:
        """Note the restarts and Serve changes that a hand-written inventory would cause."""
        at_risk = {finding.subject for finding in self.legacy.findings if finding.holds}
        at_risk.update(step.name for step in self._restarts(plan))
        for instance in self.given.present:
            if instance.name in at_risk and not instance.hold:
                self.legacy.note(instance.name, "the inventory lets `site` recreate it", "give it `hold: true` for now")
        if self.listed and plan.serve.causes:
            fix = "none if that is meant; else give each brain the `primary` or `https_port` that it has now"
            self.legacy.note("", f"`site` will {', '.join(plan.serve.causes)}", fix)


class DiskAfterWrites(Disk):
    """The disk as it will be once some files are written."""

    def __init__(self, files: Mapping[Path, str]) -> None:
        super().__init__()
        self._files = files

    def read(self, path: Path) -> bytes | None:
        return self._files[path].encode() if path in self._files else super().read(path)


def record_baseline(
    layout: Layout, request: Request, observed: Observed, containers: Mapping[str, Container]
) -> tuple[Plan, Drift]:
    """Record how each container differs from the desired one, so that those differences restart nothing.

    Returns the plan that follows from the records, and each container's differences.
    """
    records = observed.state.instances
    instances = {instance.name: dict(instance.declared) for instance in layout.host.instances}
    for name, live in containers.items():
        before, settings = records.get(name) or InstanceRecord(), instances.get(name, {})
        inventory = settings if request.from_inventory and name != MEMORY else before.inventory
        records[name] = replace(
            before,
            adopted=live.id,
            settings=settings,
            inventory=inventory,
            image=live.spec.image,
            image_id=live.image_id,
        )
    plan = make_plan(layout, request, observed)
    desired_by_name = {step.name: step.desired for step in plan.steps if step.desired and step.name in containers}
    if MEMORY in containers:
        # It has no step while no brain uses it.
        desired_by_name[MEMORY] = desired_memory(
            scratch := Plan(layout, request, observed, claims=plan.claims), plan_shared_env(scratch)
        )
    drift = {
        name: (desired, differences(plan, name, desired, containers[name])) for name, desired in desired_by_name.items()
    }
    for name, (desired, found) in drift.items():
        baseline = {difference.aspect: difference.mark for difference in found}
        declared = sorted(desired.spec.aspects.keys() - desired.external_aspects - baseline.keys())
        records[name] = replace(
            records[name],
            baseline=baseline,
            declared=declared,
            port=desired.spec.ports[0].port,
            address=desired.address,
        )
    return make_plan(layout, request, observed), drift
