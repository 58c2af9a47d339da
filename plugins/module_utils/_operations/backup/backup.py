"""Copy a host's data into one archive while its brains go on running."""

from __future__ import annotations

import hashlib
import re
import socket
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..._base.clock import now, now_for_names
from ..._base.errors import BrainError
from ..._base.text import name_some, readable_size
from ..._deploy.recovery import clear_leftovers
from ..._plan.request import Request
from ..._session.report import Report
from ..._session.session import Session
from ..._settings.host import Host
from ..._state.backups import BRAINS, editing_record
from . import helper, host_files
from .archive import SETTINGS, Metadata
from .helper import GapReport
from .parts import (
    containers_of,
    customers_by_part,
    instance_of,
    parts_on_host,
    require_named,
    selected,
    view_of,
    writers_by_path,
)


@dataclass
class BackupReport(Report):
    """With `errors`, the archive was still written: they say what it lacks."""

    # The archive, or the repository. With neither, there was nothing to back up.
    path: Path | None = None
    repository: str = ""
    taken: str = ""
    # Of the archive, or of what the repository did not have yet.
    size: int = 0
    parts: list[str] = field(default_factory=list)
    # The parts in which a database is not whole.
    spoiled_parts: set[str] = field(default_factory=set)

    @property
    def changed(self) -> bool:
        return bool(self.path or self.repository)

    @property
    def whole_parts(self) -> list[str]:
        return [part for part in self.parts if part not in self.spoiled_parts]

    def absorb(self, other: Report) -> None:
        super().absorb(other)
        if isinstance(other, GapReport):
            self.spoiled_parts |= other.spoiled_parts

    def actions(self) -> list[str]:
        return [f"back up to {place}" for place in (self.repository, self.path) if place]

    def body(self) -> list[str]:
        lines, parts = super().body(), name_some(self.parts, 40)
        if self.repository and self.check:
            lines.append(f"Would save {parts} to {self.repository}.")
        elif self.repository:
            lines.append(f"Saved {parts} to {self.repository} as {self.taken}.")
        if self.path:
            done = f"Would write {self.path}" if self.check else f"Wrote {self.path} ({readable_size(self.size)})"
            lines.append(f"{done} with {parts}.")
        return lines if self.changed else ["There is nothing to back up here."]

    def as_dict(self) -> dict[str, Any]:
        keys = ("repository", "taken", "size", "parts")
        return {"path": str(self.path or ""), **{key: getattr(self, key) for key in keys}}


def back_up(
    host: Host, request: Request, *, directory: str = "", secrets: bool = False, label: str = ""
) -> BackupReport:
    """`directory` defaults to <shared>/backups, and `label`, which starts the file's name, to the machine's name.

    It starts, stops and recovers nothing: the data of an interrupted deploy is saved as it is.
    """
    with Session(host, request) as session:
        clear_leftovers(session)
        report = write_backup(session, new_metadata(session, label, secrets=secrets), directory)
        if report.path and not report.check:
            session.journal.add(str(report.path), "backed up", "with secrets" if secrets else "")
            with editing_record(session.layout, BRAINS) as record:
                record.archives.update(dict.fromkeys(report.whole_parts, report.taken))
        return report


def write_backup(session: Session, metadata: Metadata, directory: str, *, with_state: bool = False) -> BackupReport:
    """`with_state` adds the host's state and journal, which only an encrypted backup should hold."""
    host, layout, report = session.host, session.layout, BackupReport(session.request.check)
    fleet = containers_of(session)
    on_host = parts_on_host(session, fleet)
    require_named(session, [*on_host.paths, *on_host.missing], "on this host")
    customers = customers_by_part(session)
    # A customer's recoveries go with their brains, so that a backup of those is all that the customer has here.
    named = {record.settings.get("customer") for name, record in session.state.instances.items() if name in host.only}
    wanted = {*selected(session, list(on_host.paths)), *(part for part in customers if customers[part] in named)}
    paths = {part: path for part, path in on_host.paths.items() if part in wanted}
    metadata.missing = {part: on_host.missing[part] for part in selected(session, list(on_host.missing))}
    report.errors = [f"{part} is not in the backup: {why}" for part, why in metadata.missing.items()]
    names = {part: name for part in paths if (name := instance_of(part))}
    if not names:
        if report.errors:
            raise BrainError("\n".join(report.errors))
        # A spare host that `site` has set up, with no brain yet, must not fail the fleet's backup.
        if host.only or ((layout.state / "state.json").exists() and not host.present):
            return report
        raise BrainError(f"{layout.shared} holds no data of a brain or of memory; is brain_shared right?")
    report.path = new_archive_path(session, directory, metadata.host, paths.values())
    report.parts = list(paths) if host.only else [*paths, SETTINGS]
    files = {} if host.only else _collect_settings(session, metadata, report)
    if with_state and not host.only:
        files.update(host_files.state_files(session))
    live = {name: fleet.containers[name] for name in names.values() if name in fleet.containers}
    views = {part: view_of(session, name, live.get(name)) for part, name in names.items()}
    for name in sorted(session.unfinished.keys() & names.values()):
        report.warnings.append(f"{name}: a deploy of it was interrupted, and the backup has its data as it is now")
    for name, container in live.items():
        data_mount = host.contract.data_mount(name)
        for mount in (each for each in container.spec.mounts if each.target.startswith(f"{data_mount}/")):
            report.warnings.append(f"{name}: {mount.source}, which it mounts at {mount.target}, is not in the backup")
    if report.check:
        return report
    metadata.images = {name: container.spec.image for name, container in live.items()}
    metadata.instances = host_files.saved_instances(session, names.values(), credentials=metadata.secrets)
    metadata.customers = {part: name for part, name in customers.items() if part in paths}
    writers = writers_by_path(fleet)
    parts = {part: (source, source in writers) for part, source in paths.items()}
    image = helper.helper_image(session, fleet)
    report.absorb(helper.write_archive(session, image, report.path, parts, files, metadata, views))
    report.size, report.taken = report.path.stat().st_size, metadata.taken
    return report


def new_metadata(session: Session, label: str, *, secrets: bool) -> Metadata:
    layout = session.layout
    name = label or socket.gethostname()
    return Metadata(name, now(), layout.account.uid, str(layout.root), secrets, host_id=host_id(session))


def host_id(session: Session) -> str:
    return hashlib.sha256(f"host id {session.state.secret}".encode()).hexdigest()[:16]


def new_archive_path(session: Session, directory: str, label: str, sources: Iterable[Path] = ()) -> Path:
    """An unused name in `directory`, which must lie outside the `sources` that are being backed up."""
    layout = session.layout
    place = (layout.resolve(directory) if directory else layout.archives).resolve()
    for source in sources:
        if place.is_relative_to(source):
            raise BrainError(f"{place} is inside {source}, which is being backed up; choose another directory")
    return unused_name(place, label)


def unused_name(directory: Path, label: str) -> Path:
    stem = re.sub(r"[^\w.-]", "_", label)
    while (path := directory / f"{stem}-{now_for_names()}.tar").exists():
        time.sleep(0.2)
    return path


def _collect_settings(session: Session, metadata: Metadata, report: BackupReport) -> dict[str, bytes]:
    collected = host_files.collect(session, secrets=metadata.secrets)
    metadata.withheld = collected.withheld
    if collected.withheld:
        report.notes.append(f"Left out, since secrets were not asked for: {', '.join(collected.withheld)}.")
    if metadata.secrets:
        report.notes.append("It holds secrets, unencrypted.")
    root = session.layout.root
    report.warnings += [f"{path} is outside {root}, and not in the backup" for path in collected.elsewhere]
    return collected.files
