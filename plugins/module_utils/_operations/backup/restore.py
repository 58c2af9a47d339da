"""Bring an archive's data back: verify, unpack beside the present data, stop, exchange, start."""

from __future__ import annotations

import os
import socket
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..._base.clock import unique_stamp
from ..._base.errors import BrainError, Fault, Refused
from ..._base.redact import one_line
from ..._base.text import name_some, readable_size, table
from ..._deploy.guard import Guard
from ..._deploy.recovery import recover
from ..._files.disk import mounts_within
from ..._files.space import require_room
from ..._plan.request import Request
from ..._session.prerequisites import layout_of
from ..._session.report import DEFERRED, DONE, Report
from ..._session.session import Session
from ..._settings.contract import MEMORY
from ..._settings.environment import GENERATED_TOKENS
from ..._settings.host import Host
from . import host_files
from .archive import SETTINGS, Archive, Metadata, verify
from .backup import host_id
from .exchange import Exchange, exchange_all
from .helper import helper_image, report_gaps
from .ownership import as_of_today
from .parts import (
    COMMON,
    CUSTOMER_RECOVERIES,
    containers_of,
    duplicates,
    has_data,
    instance_of,
    path_of,
    require_named,
    selected,
    writers_by_path,
)
from .worker import part_of

KEPT, RESTORED, TO_RESTORE = "kept", "restored", "to restore"


@dataclass
class RestoreReport(Report):
    source: str = ""
    # By part or file: what happens to it, and the details.
    parts: dict[str, tuple[str, str]] = field(default_factory=dict)

    @property
    def changed(self) -> bool:
        return super().changed or any(result not in (KEPT, DEFERRED) for result, _ in self.parts.values())

    def actions(self) -> list[str]:
        return [
            *super().actions(),
            *(f"restore {name}" for name, (outcome, _) in self.parts.items() if outcome not in (KEPT, DEFERRED)),
        ]

    def body(self) -> list[str]:
        rows = [(name, *row) for name, row in self.parts.items()]
        listing = table(("PART", "RESULT", "DETAIL"), rows) if rows else ["Nothing here is selected."]
        return [*super().body(), f"Verified {self.source}.", *listing]

    def as_dict(self) -> dict[str, Any]:
        return {"parts": {name: outcome for name, (outcome, _) in self.parts.items()}}


@dataclass
class _Plan:
    archive: Archive
    report: RestoreReport
    exchanges: list[Exchange]
    files: dict[Path, bytes]

    @property
    def replaces(self) -> list[str]:
        directories = [each.part for each in self.exchanges if has_data(each.path)]
        return [*directories, *(str(path) for path in self.files if path.exists())]


def restore(
    host: Host,
    request: Request,
    name_or_path: str,
    *,
    replace_settings: bool = False,
    taken_on: str = "",
    label: str = "",
    restore_from: str = "",
) -> RestoreReport:
    """Raises `BrainError` with nothing changed. A brain that refuses its restored data is in the report's errors.

    `label` is this host's name in the inventory, and `restore_from` a host whose archive may replace data here.
    """
    archive = find_archive(host, name_or_path, taken_on)
    with Session(host, request) as session:

        def plan(obstacles: Mapping[str, str]) -> _Plan:
            planned = _plan(session, archive, obstacles, replace_settings=replace_settings)
            require_origin(session, archive, planned.replaces, label, restore_from)
            return planned

        planned = plan({})
        state = host_files.rebuilt_state(session, archive, label)
        if planned.report.changed:
            # Only now, so that a refusal leaves an interrupted deploy as it is.
            recover(session)
            fleet = containers_of(session)
            running = {
                each.name: live
                for each in planned.exchanges
                if (live := fleet.containers.get(each.name)) and live.is_up
            }
            obstacles = Guard(session).wait_for(running)
            # Other runs had the host during the wait.
            recover(session)
            planned = plan(obstacles)
        report = planned.report
        if report.changed and not request.check:
            session.begin_changes()
            if state and not session.state.instances:
                host_files.adopt_state(session, archive, state)
                report.notes.append("This host took over the state and the journal in the backup.")
            _apply(session, planned)
        session.add_notices(report)
        return report


def _apply(session: Session, planned: _Plan) -> None:
    archive = planned.archive
    exchange_all(session, archive, planned.exchanges)
    for each in planned.exchanges:
        if each.outcome.result != DEFERRED:
            _add_outcome(each, archive, planned.report)
        elif instance_of(each.part):
            _defer(session, each.part, each.outcome.waiting_for, planned.report)
        else:
            planned.report.parts[each.part] = (KEPT, each.outcome.waiting_for)
    if any(instance_of(each.part) and each.live is None for each in planned.exchanges):
        planned.report.notes.append("Run site to start the brains that have no container here.")
    aside = session.layout.state / f"settings.before-restore-{unique_stamp()}"
    host_files.write_files(session, planned.files, aside)
    if aside.exists():
        planned.report.notes.append(f"The settings that were replaced are in {aside}.")
    restored = {each.name for each in planned.exchanges if each.outcome.result == DONE}
    host_files.record_instances(session, archive.metadata, restored)


def require_origin(session: Session, archive: Archive, replaced: list[str], label: str, restore_from: str) -> None:
    """Refuse to replace data with another host's, unless the user has named that host."""
    origin = one_line(archive.metadata.host)
    switch = session.request.phrase(f"-e brain_restore_from={origin}", f"--from {origin}")
    if restore_from and restore_from != origin:
        raise Refused(
            [Fault("", "", f"the archive is {origin}'s, not {restore_from}'s; if it is the right one, give {switch}")]
        )
    if replaced and not restore_from and not _was_taken_here(session, archive, label):
        problem = f"the archive is from another host, {origin}, and would replace {name_some(replaced)} here"
        raise Refused([Fault("", "", f"{problem}; if that is what you want, add {switch}")])


def _was_taken_here(session: Session, archive: Archive, label: str) -> bool:
    """A host that was rebuilt under its name in the inventory counts as the same host."""
    metadata = archive.metadata
    if metadata.host_id:
        return metadata.host_id == host_id(session) or metadata.host == label != "localhost"
    # Format 1 has only a name: the inventory's from a playbook, and the machine's from brainctl.
    names = (Path(entry["subject"]).name for entry in session.journal.entries() if entry["what"] == "backed up")
    return metadata.host in (label, socket.gethostname()) or any(
        name.startswith(f"{metadata.host}-2") for name in names
    )


def _plan(session: Session, archive: Archive, obstacles: Mapping[str, str], *, replace_settings: bool) -> _Plan:
    """`obstacles` are the missions and holds that keep containers from being stopped, by instance name."""
    report = RestoreReport(session.request.check, source=archive.metadata.description)
    archive, left_out = as_of_today(session, archive)
    for part, reason in left_out.items():
        name = instance_of(part)
        how = session.request.phrase(f"-e brain_only={name}", f"naming {name}")
        report.parts[part] = (KEPT, f"left out, since {reason}" + (f"; {how} restores it" if name else ""))
    exchanges = _plan_exchanges(session, archive, obstacles, report)
    files = _plan_files(session, archive, report, replace_settings=replace_settings)
    parts = {archive.stored_as.get(each.part, each.part) for each in exchanges}
    gaps = report_gaps([gap for gap in archive.gaps if part_of(gap.name)[0] in parts])
    lacking = [f"{part} is not in it: {why}" for part, why in archive.metadata.missing.items()]
    report.warnings += [
        one_line(f"When the backup was taken, {gap}") for gap in (*lacking, *gaps.errors, *gaps.warnings)
    ]
    if not session.host.only and SETTINGS not in archive.sizes:
        report.warnings.append("This backup holds only the brains that were named for it. The others stay as they are.")
    if archive.metadata.host_id != host_id(session) or not session.layout.env_file.exists():
        report.warnings += _who_needs_new_secrets(session, archive.metadata)
    return _Plan(archive, report, exchanges, files)


def _who_needs_new_secrets(session: Session, metadata: Metadata) -> list[str]:
    """A robot with an old memory token gets no error, so the mismatch must not go unsaid."""
    withheld, layout = set(metadata.withheld), session.layout
    brains = {name: saved.settings for name, saved in metadata.instances.items() if name != MEMORY}
    if not metadata.host_id and layout.env_file.exists() and brains.keys() <= session.state.instances.keys():
        return []  # Format 1 does not say whether this is the same host, but it looks like it.
    robots = {
        name: str(each.get("robot_id") or each.get("robot") or f"{name}'s robot") for name, each in brains.items()
    }
    with_memory = [robots[name] for name, each in brains.items() if each.get("memory") != "none"]
    memory_file = str(layout.memory_secrets.relative_to(layout.root))
    rekeyed = [name for name in brains if withheld & {"OPERATOR_KEY", f"secrets/{name}.env"}]
    needs = {
        "operator key": [f"the operators of {name}" for name in rekeyed],
        "memory token": with_memory
        if withheld & {"MEMORY_TOKEN", "MEMORY_ROBOT_TOKENS", GENERATED_TOKENS, memory_file}
        else [],
        "event or usage secret": list(robots.values()) if withheld & {"RVC_EVENT_SECRET", "RVC_USAGE_SECRET"} else [],
    }
    return [
        one_line(f"The backup has no {what}. Unless the inventory sets it, give this host's to {name_some(who, 1000)}")
        for what, who in needs.items()
        if who
    ]


def find_archive(host: Host, name_or_path: str, taken_on: str = "", system: str = "") -> Archive:
    """Verify the archive at a path on the host, or with a bare name in <shared>/backups.

    With `taken_on`, one that has another host's label is refused. `system` names a companion, or is empty for brains.
    """
    layout = layout_of(host)
    path = layout.resolve(name_or_path) if "/" in name_or_path else layout.archives / name_or_path
    archive = verify(path.resolve())
    origin = one_line(archive.metadata.host)
    if taken_on and origin != taken_on:
        remedy = f"to restore it onto {taken_on}, run with --limit {taken_on}"
        raise Refused([Fault("", "", f"the archive is {origin}'s; {remedy}")])
    if (held := one_line(archive.metadata.system)) != system:
        remedy = f"give -e brain_restore_system={held}" if held else "leave out brain_restore_system"
        raise Refused([Fault("", "", f"the archive is a backup of {held or 'brains'}; {remedy}")])
    return archive


def _plan_exchanges(
    session: Session, archive: Archive, obstacles: Mapping[str, str], report: RestoreReport
) -> list[Exchange]:
    fleet = containers_of(session)
    parts = [
        part for part in archive.sizes if instance_of(part) or part in COMMON or part.startswith(CUSTOMER_RECOVERIES)
    ]
    require_named(session, parts, "in this backup")
    parts, writers, stamp = selected(session, parts), writers_by_path(fleet), unique_stamp()
    image = helper_image(session, fleet) if parts else ""
    holds = {name: record.settings.get("hold") for name, record in session.state.instances.items()}
    holds.update({instance.name: instance.hold for instance in session.host.instances})
    exchanges: list[Exchange] = []
    faults, paths = [], {}
    for part in sorted(parts, key=lambda part: not instance_of(part)):
        try:
            paths[part] = path_of(session, fleet, part)
        except BrainError as error:
            faults.append(Fault(part, "", str(error)))
    repeated = duplicates(session, fleet, paths)
    stopped: set[str] = set()
    for part, path in paths.items():
        name = instance_of(part)
        live = fleet.containers.get(name or "")
        own = {live.id} if live else stopped if name is None else set()
        others = ", ".join(sorted(user for id_, user in writers.get(path, {}).items() if id_ not in own))
        if part in repeated:
            report.parts[part] = (KEPT, f"its directory is that of {repeated[part]}")
        elif name in session.blocked:
            report.parts[part] = (KEPT, session.blocked[name])
        elif live and live.is_up and holds.get(name or "") and not session.host.only:
            how = session.request.phrase(f"with -e brain_only={name}", f"by naming {name}")
            report.parts[part] = (KEPT, f"it is held; restore it {how}")
        elif others and name is None:
            report.parts[part] = (KEPT, f"in use by {others}, which this restore does not stop")
        elif others:
            faults.append(Fault(part, "", f"the running container {others} mounts {path}; stop it first"))
        elif name and name in obstacles:
            _defer(session, part, obstacles[name], report)
        else:
            exchanges.append(Exchange(session, part, path, live, image, stamp))
            stopped.update([live.id] if live else [])
            restart = "stops it and starts it again; " if live and live.is_up else ""
            report.parts[part] = (TO_RESTORE, f"{restart}{readable_size(archive.sizes[part])} into {path}")
    if faults := faults + _space_faults(archive, exchanges):
        raise Refused(faults)
    if any(each.live and each.live.spec.env.get("ADMIN_SECRET_KEY") for each in exchanges):
        report.warnings.append("Admin logins revoked since the backup become valid again; change ADMIN_SECRET_KEY")
    return exchanges


def _defer(session: Session, part: str, obstacle: str, report: RestoreReport) -> None:
    name = instance_of(part)
    report.parts[part] = (DEFERRED, obstacle)
    again = session.request.phrase(f"with -e brain_only={name}", f"naming {name}")
    switch = session.request.phrase("-e brain_interrupt=true", "--interrupt")
    message = f"{name} was not restored, since it is {obstacle}. Run again {again} later, or add {switch} too"
    (report.errors if name in session.host.only else report.warnings).append(message)


def _space_faults(archive: Archive, exchanges: list[Exchange]) -> list[Fault]:
    needed: Counter[int] = Counter()
    places = {}
    for each in exchanges:
        place = next(parent for parent in each.path.parents if parent.exists())
        places[place.stat().st_dev] = place
        needed[place.stat().st_dev] += archive.sizes[each.part]
        if mounts_within(each.path):
            # It cannot be renamed, so its present data is copied out, and the restored data in.
            needed[place.stat().st_dev] += _size_on_disk(each.path)
    faults = []
    for disk, place in places.items():
        try:
            require_room(needed[disk], place, "the restore")
        except BrainError as error:
            faults.append(Fault("", "", str(error)))
    return faults


def _size_on_disk(directory: Path) -> int:
    total = 0
    for parent, _, names in os.walk(directory):
        for name in names:
            with suppress(OSError):
                total += Path(parent, name).lstat().st_blocks * 512
    return total


def _plan_files(
    session: Session, archive: Archive, report: RestoreReport, *, replace_settings: bool
) -> dict[Path, bytes]:
    """A file that is here already may hold a key that replaced a leaked one, so it stays unless the user says."""
    if session.host.only:
        return {}
    files = host_files.plan_files(session, archive)
    for path in list(files):
        if path.exists() and not replace_settings:
            del files[path]
            switch = session.request.phrase("-e brain_restore_replace_settings=true", "--replace-settings")
            report.parts[str(path)] = (KEPT, f"differs from the backup; {switch} replaces it")
        else:
            verb = TO_RESTORE if report.check else RESTORED
            report.parts[str(path)] = (verb, "replaces the present file" if path.exists() else "was missing")
    if withheld := archive.metadata.withheld:
        report.notes.append(f"The backup was taken without these secrets: {one_line(', '.join(withheld))}.")
    return files


def _add_outcome(each: Exchange, archive: Archive, report: RestoreReport) -> None:
    outcome = each.outcome
    if outcome.killed:
        report.warnings.append(f"{each.name} had to be killed, so the data set aside may lack its last writes")
    if outcome.result == DONE:
        detail = [f"the data before is in {outcome.set_aside}"] if outcome.set_aside else []
        detail += ["it was stopped, and stays so"] if each.live and each.live.status in ("exited", "created") else []
        report.parts[each.part] = (RESTORED, "; ".join(detail))
        return
    report.parts[each.part] = (
        outcome.result,
        f"the restored data is in {outcome.set_aside}" if outcome.set_aside else "",
    )
    image = archive.metadata.images.get(each.name)
    hint = f" The backup was taken with the image {one_line(image)}." if image else ""
    report.errors.append("\n".join([f"{each.name}: {outcome.error}.{hint}", *(f"  | {line}" for line in outcome.log)]))
