"""Take over the containers that the old brainctl started, so that `site` neither refuses nor restarts them."""

from __future__ import annotations

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import replace

from .._deploy.apply import write_files
from .._docker.fleet import instance_of, survey
from .._docker.spec import PREFIX_LABEL
from .._errors import Fault, Refused
from .._files.claims import INVENTORY
from .._files.envfile import EnvFile
from .._files.layout import Layout
from .._host.observe import observe, resolve_robots
from .._host.readiness import layout_of
from .._host.session import Session
from .._plan.https import stored_entries, urls_of
from .._plan.manifests import Manifests
from .._plan.model import SWAPS, FileChange, Observed, Plan
from .._plan.ports import front_binding
from .._plan.request import Request
from .._settings.contract import MEMORY
from .._settings.fields import Invalid
from .._settings.host import Host
from .._settings.values import is_ip_address
from .._state.records import dump
from .baseline import DiskAfter, Drift, excuse
from .host import learn_paths
from .inventory import secret_setting
from .model import Adoption, Scene, merged
from .proposal import beside, is_old, propose
from .risks import note_changes, note_dangers
from .serving import entry_of


def unadopted(session: Session) -> list[str]:
    records = session.state.instances
    found = {name: each for each in session.containers() if (name := instance_of(each, session.host.prefix))}
    return sorted(
        name
        for name, listed in found.items()
        if PREFIX_LABEL not in listed.labels and (name not in records or records[name].adopted != listed.id)
    )


def adopt_in(session: Session) -> Adoption:
    """For a caller with no inventory. In check mode only the session's state in memory changes."""
    return _Takeover(session, from_inventory=False).run()


def export(session: Session) -> Adoption:
    """The settings of every brain on the host. Nothing is adopted."""
    takeover = _Takeover(session, from_inventory=False)
    takeover.settle()
    return replace(takeover.report("not adopted yet"), adopted=[], changed=False)


def adopt(host: Host, request: Request) -> Adoption:
    """For an inventory, which may say no more than how to reach the host."""
    with Session(host, replace(request, check=True)) as look:
        paths = learn_paths(look.layout, survey(look.engine, host.prefix).containers)
    host = replace(host, **paths, declared={**host.declared, **paths})
    # A host with nothing on it gets no directory for the lock.
    with Session(host, request if layout_of(host).shared.is_dir() else replace(request, check=True)) as session:
        return _Takeover(session, from_inventory=True).run()


class _Takeover:
    def __init__(self, session: Session, *, from_inventory: bool) -> None:
        self.session, self.from_inventory = session, from_inventory
        self.given = session.host if from_inventory else replace(session.host, instances=(), only=())
        self.observed = observe(session)
        # A container's own reference may be in no setting yet.
        self._inspect_images(live.spec.image for live in self.observed.fleet.containers.values())
        self.state = deepcopy(session.state)
        layers = (session.state.settings, self.given.declared)
        # What a command line says is for one run, and an inventory is for good.
        base = merged(*layers if from_inventory else reversed(layers))
        seen = self.observed
        self.scene = Scene(Layout(self.given, session.layout.account), seen.disk, seen.fleet, seen.tailnet)
        self.proposal = propose(self.scene, self.state, base)
        self.listed = {instance.name for instance in self.given.instances}
        self.files: list[FileChange] = []

    def run(self) -> Adoption:
        self.settle()
        session, report = self.session, self.report("adopt" if self.session.request.check else "adopted")
        if report.changed and not session.request.check:
            session.begin_changes()
            write_files(
                session,
                Plan(session.layout, session.request, self.observed, files=self.files, claims=self.state.claims),
            )
        vars(session.state).update(vars(self.state))
        if report.changed and not session.request.check:
            session.save()
            for name in report.adopted:
                session.journal.add(name, "adopted", "another tool started it")
        return report

    def settle(self) -> None:
        """Plan as `site` would, until the plan has no fault and restarts nothing. Raises `Refused` if it cannot be."""
        containers = self.observed.fleet.containers
        if not any(map(is_old, containers.values())):
            return
        while True:
            self.state = deepcopy(self.session.state)
            try:
                plan, drift = self._try(
                    beside(self.given, self.proposal.settings), self._described() - self._as_listed()
                )
            except Refused as refusal:
                if not self._leave_out(refusal.faults):
                    raise
                continue
            if not self._hold_restarts(plan) and not self._leave_out(plan.faults):
                break
        if self.listed:
            # That inventory is what `site` will read, whatever the containers would make of it.
            plan, as_listed = self._try(replace(self.given, only=()), self._as_listed())
            drift.update(as_listed)
            if plan.faults:
                raise Refused(plan.faults)
        elif self.proposal.fresh or self.from_inventory:
            self.state.settings = dict(plan.host.declared)
        self.files = [each for each in plan.files if each.path.name == "exclude" and self.scene.kept] + self._edits()
        for name, (wish, differences) in sorted(drift.items()):
            scoped = wish.spec.labels.get("brain.memory_scope") == "scoped"
            note_dangers(self.scene, name, containers[name], scoped=scoped)
            note_changes(self.scene, name, containers[name], wish, differences)

    def _described(self) -> set[str]:
        return {*self.proposal.instances, MEMORY}

    def _as_listed(self) -> set[str]:
        return {*self.listed, MEMORY} if self.listed else set()

    def _try(self, host: Host, names: set[str]) -> tuple[Plan, Drift]:
        """Only an inventory renews the baseline of a container that was adopted before."""
        containers = {
            name: live
            for name, live in self.observed.fleet.containers.items()
            if name in names and is_old(live) and (name in self.proposal.fresh or self._renews(name, live.id))
        }
        for name in containers.keys() & self.proposal.fresh.keys():
            if entry := entry_of(self.scene, name, front_binding(containers[name].spec)):
                self.state.serve = {port: each for port, each in self.state.serve.items() if each[0] != name}
                self.state.serve[str(entry[0])] = [name, entry[1]]
        layout = Layout(host, self.session.layout.account)
        request = Request(check=True, from_inventory=self.from_inventory)
        return excuse(layout, request, self._observed_for(layout), containers)

    def _renews(self, name: str, container: str) -> bool:
        return self.from_inventory and name in self.state.instances and self.state.instances[name].adopted == container

    def _observed_for(self, layout: Layout) -> Observed:
        seen, host = self.observed, layout.host
        disk = DiskAfter({change.path: str(change.content) for change in self._edits()})
        robots = {
            robot for robot in map(Manifests(layout, disk).robot, host.present) if robot and not is_ip_address(robot)
        }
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
        for path, values in self.scene.kept.values():
            try:
                text = EnvFile.parse(self.observed.disk.text(path)).edited(values)
            except Invalid:
                continue  # The plan refuses the file.
            changes.append(FileChange(path, [f"{key} added" for key in values], text))
        return changes

    def _hold_restarts(self, plan: Plan) -> bool:
        """A brain that memory refuses is recreated whatever its baseline says, and may take memory with it."""
        swaps = [step for step in plan.steps if step.action in SWAPS and step.live]
        with_memory = any(step.name == MEMORY and step.live and step.live.is_up for step in swaps)
        found = False
        for step in swaps:
            settings = self.proposal.instances.get(step.name, {})
            if (
                step.name in self.proposal.fresh
                and settings
                and not settings.get("hold")
                and step.live
                and (step.live.is_up or with_memory)
            ):
                found = settings["hold"] = True
                problem = f"`site` would recreate it at once ({', '.join(step.causes)})"
                self.scene.find(step.name, problem, "remove `hold` when its robot is idle", holds=True)
        return found

    def _leave_out(self, faults: Iterable[Fault]) -> bool:
        """Give up on each brain that has a fault. Raises `Refused` for the faults of the host, if those are all."""
        proposal, faults = self.proposal, list(faults)
        own = [fault for fault in faults if fault.subject in proposal.fresh and fault.subject in proposal.instances]
        if not own and (blocking := [each for each in faults if each.subject not in proposal.instances]):
            raise Refused(blocking)
        names = {fault.subject for fault in own}
        self.scene.findings = [finding for finding in self.scene.findings if finding.subject not in names]
        for name in names:
            del proposal.instances[name]
            self.scene.kept.pop(name, None)
        for fault in (fault for fault in own if fault.subject not in self.listed):
            problem, _, remedy = str(replace(fault, subject="")).partition("; ")
            fix = f"{remedy or 'correct that'}; or list it in the inventory by hand. Then adopt again"
            self.scene.find(fault.subject, f"it is not adopted, and `site` leaves it alone: {problem}", fix)
        return bool(own)

    def report(self, newly: str) -> Adoption:
        containers, records = self.observed.fleet.containers, self.state.instances
        managed = {name for name, live in containers.items() if name in records and records[name].adopted == live.id}
        adopted = sorted(managed & self.proposal.fresh.keys())
        urls = urls_of(
            {name: live.spec for name, live in containers.items()},
            self.observed.tailnet,
            stored_entries(self.state.serve),
        )
        rows = [
            (
                name,
                newly if name in adopted else "left alone" if is_old(live) and name not in managed else "managed",
                urls.get(name, ""),
            )
            for name, live in sorted(containers.items())
        ]
        self._note_undeclared()
        return Adoption(
            check=self.session.request.check,
            settings={**self.proposal.shared, "instances": self._safe_instances()},
            adopted=adopted,
            changed=bool(self.files) or dump(self.state) != dump(self.session.state),
            findings=list(dict.fromkeys(self.scene.findings)),
            rows=rows,
            edits={name: values for name, (_, values) in self.scene.kept.items()},
        )

    def _safe_instances(self) -> list[dict[str, object]]:
        safe = []
        for name, settings in self.proposal.instances.items():
            if not (key := secret_setting(settings)):
                safe.append(settings)
            elif name not in self.listed:
                problem = f"it is left out of the inventory, since its {key} seems to hold a secret"
                fix = f"copy its settings from {self.session.layout.state}/state.json, with that one in a vault"
                self.scene.find(name, problem, fix)
        return safe

    def _note_undeclared(self) -> None:
        """The state has only fingerprints of what an inventory wrote into files."""
        keys = {key for claims in self.state.claims.values() for key, claim in claims.items() if claim[0] == INVENTORY}
        if keys and not self.listed:
            self.scene.find(
                "",
                f"an inventory wrote {', '.join(sorted(keys))}, and `site` removes what the inventory no longer names",
                "copy brain_env, brain_secret_env, brain_instance_secrets and brain_manifests from that inventory",
            )
