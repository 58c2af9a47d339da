"""Copy a host's data into one archive while its brains go on running."""

from __future__ import annotations

import re
import socket
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..._base.clock import now, now_for_names
from ..._base.errors import BrainError
from ..._base.text import readable_size
from ..._deploy.recovery import recover
from ..._docker.fleet import survey
from ..._plan.request import Request
from ..._session.report import Report
from ..._session.session import Session
from ..._settings.host import Host
from . import helper, host_files
from .archive import SETTINGS, Metadata
from .parts import instance_of, parts_on_host, require_named, selected, writers_by_path


@dataclass
class BackupReport(Report):
    """With `errors`, the archive was still written: it holds a database that was already damaged."""

    # None if there was nothing to back up.
    path: Path | None = None
    size: int = 0
    parts: list[str] = field(default_factory=list)

    @property
    def changed(self) -> bool:
        return self.path is not None

    def actions(self) -> list[str]:
        return [f"write {self.path}"] if self.path else []

    def body(self) -> list[str]:
        if self.path is None:
            return ["There is nothing to back up here."]
        done = f"Would write {self.path}" if self.check else f"Wrote {self.path} ({readable_size(self.size)})"
        return [*super().body(), f"{done} with {', '.join(self.parts)}."]

    def as_dict(self) -> dict[str, Any]:
        return {"path": str(self.path or ""), "size": self.size, "parts": self.parts}


def back_up(
    host: Host, request: Request, *, directory: str = "", secrets: bool = False, label: str = ""
) -> BackupReport:
    """`directory` defaults to <shared>/backups, and `label`, which starts the file's name, to the machine's name."""
    with Session(host, request) as session:
        recover(session)
        layout, report = session.layout, BackupReport(request.check)
        fleet = survey(session.engine, host.prefix, (), session.containers())
        paths = parts_on_host(session, fleet)
        require_named(session, list(paths), "on this host")
        paths = {part: paths[part] for part in selected(session, list(paths))}
        names = [name for part in paths if (name := instance_of(part))]
        if not names:
            # A spare host that `site` has set up, with no brain yet, must not fail the fleet's backup.
            if host.only or ((layout.state / "state.json").exists() and not host.present):
                return report
            raise BrainError(f"{layout.shared} holds no data of a brain or of memory; is brain_shared right?")
        metadata = new_metadata(session, label, secrets=secrets)
        report.path = new_archive_path(session, directory, metadata.host, paths.values())
        report.parts = list(paths) if host.only else [*paths, SETTINGS]
        files = {} if host.only else _collect_settings(session, metadata, report)
        if request.check:
            return report
        metadata.images = {name: fleet.containers[name].spec.image for name in names if name in fleet.containers}
        metadata.instances = host_files.saved_instances(session, names, credentials=secrets)
        writers = writers_by_path(fleet)
        parts = {part: (source, source in writers) for part, source in paths.items()}
        damaged = helper.write_archive(
            session, helper.helper_image(session, fleet), report.path, parts, files, metadata
        )
        report.size = report.path.stat().st_size
        report.errors = [f"{name} fails SQLite's check, and was copied as it is" for name in damaged]
        session.journal.add(str(report.path), "backed up", "with secrets" if secrets else "")
        return report


def new_metadata(session: Session, label: str, *, secrets: bool) -> Metadata:
    layout = session.layout
    return Metadata(label or socket.gethostname(), now(), layout.account.uid, str(layout.root), secrets)


def new_archive_path(session: Session, directory: str, label: str, sources: Iterable[Path] = ()) -> Path:
    """An unused name in `directory`, which must lie outside the `sources` that are being backed up."""
    layout = session.layout
    place = (layout.resolve(directory) if directory else layout.shared / "backups").resolve()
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
