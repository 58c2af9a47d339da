"""Copy a host's data into one archive while its brains go on running."""

from __future__ import annotations

import json
import re
import socket
import time
from dataclasses import dataclass, field
from pathlib import Path

from ..._base.clock import now, now_for_names
from ..._base.errors import BrainError
from ..._base.text import readable_size
from ..._deploy.recovery import recover
from ..._docker.fleet import Fleet, survey
from ..._files.atomic import give, make_directory, rename, write_file
from ..._files.space import RESERVE_BYTES
from ..._plan.request import Request
from ..._session.session import Session
from ..._settings.host import Host
from . import host_files
from .archive import FORMAT, SETTINGS
from .helper import helper_image, run_worker, scratch_in
from .parts import instance_of, parts_on_host, require_named, selected, users_by_path
from .records import remembered
from .worker import HEADER


@dataclass
class Backup:
    check: bool
    # None if brain_only names nothing on this host.
    path: Path | None = None
    size: int = 0
    parts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # The archive is whole even then, but holds a store that was already damaged.
    errors: list[str] = field(default_factory=list)

    def lines(self) -> list[str]:
        if self.path is None:
            return ["There is nothing to back up here."]
        done = f"Would write {self.path}" if self.check else f"Wrote {self.path} ({readable_size(self.size)})"
        return [f"{done} with {', '.join(self.parts)}.", *self.notes]


def back_up(host: Host, request: Request, *, directory: str = "", secrets: bool = False, label: str = "") -> Backup:
    """`directory` defaults to <shared>/backups, and `label`, which starts the file's name, to the machine's name."""
    with Session(host, request) as session:
        recover(session)
        layout, label = session.layout, label or socket.gethostname()
        fleet = survey(session.engine, host.prefix, (), session.containers())
        paths = parts_on_host(session, fleet)
        require_named(session, list(paths), "on this host")
        paths = {part: paths[part] for part in selected(session, list(paths))}
        if not any(map(instance_of, paths)):
            # A spare host that `site` has set up, with no brain yet, must not fail the fleet's backup.
            if host.only or ((layout.state / "state.json").exists() and not host.present):
                return Backup(request.check)
            raise BrainError(f"{layout.shared} holds no data of a brain or of memory; is brain_shared right?")
        place = (layout.resolve(directory) if directory else layout.shared / "backups").resolve()
        if inside := next((path for path in paths.values() if place.is_relative_to(path)), None):
            raise BrainError(f"{place} is inside {inside}, which is being backed up; choose another directory")
        collected = host_files.Collected() if host.only else host_files.collect(session, secrets=secrets)
        result = Backup(request.check, unused_name(place, label), parts=[*paths] if host.only else [*paths, SETTINGS])
        if collected.withheld:
            result.notes.append(f"Left out, since secrets were not asked for: {', '.join(collected.withheld)}.")
        if secrets and not host.only:
            result.notes.append("It holds secrets, unencrypted.")
        result.warnings += [f"{path} is outside {layout.root}, and not in the backup" for path in collected.elsewhere]
        if not request.check and result.path:
            header = {"host": label, "secrets": secrets, "withheld": collected.withheld}
            damaged = _write(session, fleet, result.path, paths, collected.files, header)
            result.size = result.path.stat().st_size
            result.errors = [f"{name} fails SQLite's check, and was copied as it is" for name in damaged]
            session.journal.add(str(result.path), "backed up", "with secrets" if secrets else "")
        return result


def unused_name(directory: Path, label: str) -> Path:
    stem = re.sub(r"[^\w.-]", "_", label)
    while (path := directory / f"{stem}-{now_for_names()}.tar").exists():
        time.sleep(0.2)
    return path


def _write(
    session: Session,
    fleet: Fleet,
    path: Path,
    paths: dict[str, Path],
    files: dict[str, bytes],
    header: dict[str, object],
) -> list[str]:
    users, names = users_by_path(fleet), [name for part in paths if (name := instance_of(part))]
    header = {
        **header,
        "images": {name: fleet.containers[name].spec.image for name in names if name in fleet.containers},
        "instances": remembered(session, names, credentials=bool(header["secrets"])),
    }
    parts = {part: (source, source in users) for part, source in paths.items()}
    return write_archive(session, helper_image(session, fleet), path, parts, files, header)


def write_archive(
    session: Session,
    image: str,
    path: Path,
    parts: dict[str, tuple[Path, bool]],
    files: dict[str, bytes],
    header: dict[str, object],
) -> list[str]:
    """`parts` gives each directory and whether something may be writing to it. Returns the damaged databases.

    The archive gets its name only once it is whole and on the disk.
    """
    account = session.layout.account
    header = {"format": FORMAT, "taken": now(), "uid": account.uid, "root": str(session.layout.root), **header}
    session.begin_changes()
    make_directory(path.parent, account, 0o700)
    trees = [{"name": part, "path": source, "live": live} for part, (source, live) in parts.items()]
    try:
        with scratch_in(session, path.parent) as scratch:
            write_file(scratch / HEADER, json.dumps(header, indent=1), account)
            for name, content in files.items():
                make_directory((scratch / SETTINGS / name).parent, account)
                write_file(scratch / SETTINGS / name, content, account)
            trees += [{"name": SETTINGS, "path": scratch / SETTINGS, "live": False}] if files else []
            staged = scratch / "archive"
            staged.touch(0o600)
            give(staged, account)
            session.request.progress("", f"copying {len(trees)} directories")
            job = {"action": "pack", "archive": staged, "scratch": scratch, "parts": trees, "reserve": RESERVE_BYTES}
            packed = run_worker(session, image, scratch, (source for source, _ in parts.values()), job)
            if "needs_bytes" in packed:
                needed = readable_size(packed["needs_bytes"])
                raise BrainError(
                    f"the backup needs {needed} free in {path.parent}; make room, or choose another directory"
                )
            rename(staged, path)
    except OSError as error:
        raise BrainError(f"cannot write {path}: {error.strerror}") from error
    return list(packed["damaged"])
