"""Write and unpack archives, by running `worker` as root in a helper container."""

from __future__ import annotations

import inspect
import json
import os
import shutil
import tempfile
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..._base.errors import BrainError
from ..._base.redact import one_line
from ..._base.text import readable_size
from ..._docker.fleet import Fleet
from ..._files.atomic import give, make_directory, rename, write_file
from ..._files.space import RESERVE_BYTES
from ..._files.temp_files import scratch_stem
from ..._session.report import Report
from ..._session.session import Session
from ..._settings.contract import MEMORY
from . import worker
from .archive import SETTINGS, Archive, Gap, Metadata
from .parts import ContainerView

# How long a database may stay locked, and how long the worker may go with no sign of life.
LOCK_SECONDS, STALL_SECONDS = 15.0, 300.0
_MAX_GAPS_SHOWN = 50


def helper_image(session: Session, fleet: Fleet) -> str:
    """An image on this host that has Python. That of a brain which has run is known to work."""
    host = session.host
    ranked = sorted(fleet.containers.items(), key=lambda item: (item[0] == MEMORY, not item[1].is_up))
    references = [*(container.image_id for _, container in ranked), host.image, *map(host.image_of, host.present)]
    for reference in references:
        if image := session.engine.image(reference):
            return image.id
    if "/" not in host.image:
        raise BrainError(f"a helper container needs an image, and {host.image} is not on this host; run site first")
    if not session.request.check:
        session.engine.pull(host.image)
    return host.image


@contextmanager
def scratch_in(session: Session, parent: Path) -> Iterator[Path]:
    """A private directory for one job. Those that killed runs left are removed first."""
    stem = scratch_stem(session.layout)
    for leftover in [path for path in parent.iterdir() if path.name.startswith(stem)]:
        shutil.rmtree(leftover, ignore_errors=True)
    scratch = Path(tempfile.mkdtemp(prefix=stem, dir=parent))
    give(scratch, session.layout.account)
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def run_worker(
    session: Session, image: str, scratch: Path, sees: Iterable[Path], job: dict[str, Any]
) -> dict[str, Any]:
    heartbeat = scratch / "heartbeat"
    # Written in full now, so that it needs no room later.
    write_file(heartbeat, bytes(2**13 + 1), session.layout.account)
    (scratch / "job.json").write_text(json.dumps({**job, "heartbeat": heartbeat}, default=str))
    paths = {scratch, *sees}
    outermost = tuple(sorted(path for path in paths if paths.isdisjoint(path.parents)))
    command = ("python3", "-I", "-S", "-W", "ignore", "-c", inspect.getsource(worker), scratch / "job.json")
    # Started here, so that an interrupt from now on finds it to remove.
    session.helpers.container(image, outermost)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(session.helpers.run, image, outermost, *command)
        try:
            _watch(session, running, heartbeat)
        except BaseException:
            session.helpers.close()
            raise
    result: dict[str, Any] = json.loads(running.result())
    if "error" in result:
        raise BrainError(f"cannot {job['action']} the archive: {result['error']}")
    return result


def _watch(session: Session, running: Future[str], heartbeat: Path) -> None:
    """Wait for the worker, unless it is stuck, as on a network disk that went away, or the user interrupts."""
    written, since = 0, time.monotonic()
    while not wait([running], 0.2).done:
        if session.interrupted.is_set():
            raise BrainError("Interrupted")
        if written != (written := heartbeat.stat().st_mtime_ns):
            since = time.monotonic()
        elif time.monotonic() - since > STALL_SECONDS:
            name = one_line(os.fsdecode(heartbeat.read_bytes().partition(b"\0")[0]))
            raise BrainError(f"{name or 'the archive'} made no progress in {STALL_SECONDS:g} s; check its disk")


def write_archive(
    session: Session,
    image: str,
    path: Path,
    parts: Mapping[str, tuple[Path, bool]],
    files: Mapping[str, bytes],
    metadata: Metadata,
    views: Mapping[str, ContainerView] | None = None,
) -> Report:
    """`parts` gives each directory and whether something may be writing to it. The report says what the archive lacks.

    The archive gets its name only once it is whole and on the disk.
    """
    account = session.layout.account
    session.begin_changes()
    make_directory(path.parent, account, 0o700)
    views = views or {}
    trees = [
        {"name": part, "path": source, "live": live, **(vars(views[part]) if part in views else {})}
        for part, (source, live) in parts.items()
    ]
    sees = [source for source, _ in parts.values()]
    sees += [Path(source) for view in views.values() for source in view.mounts.values() if source]
    try:
        with scratch_in(session, path.parent) as scratch:
            write_file(scratch / worker.METADATA, metadata.to_json(), account)
            for name, content in files.items():
                make_directory((scratch / SETTINGS / name).parent, account)
                write_file(scratch / SETTINGS / name, content, account)
            trees += [{"name": SETTINGS, "path": scratch / SETTINGS, "live": False}] if files else []
            staged = scratch / "archive"
            staged.touch(0o600)
            give(staged, account)
            session.request.progress("", f"copying {len(trees)} directories")
            job = {"action": "pack", "archive": staged, "scratch": scratch, "parts": trees, "reserve": RESERVE_BYTES}
            packed = run_worker(session, image, scratch, sees, {**job, "lock_wait": LOCK_SECONDS})
            if "needs_bytes" in packed:
                needed = readable_size(packed["needs_bytes"])
                raise BrainError(
                    f"the backup needs {needed} free in {path.parent}; make room, or choose another directory"
                )
            rename(staged, path)
    except OSError as error:
        raise BrainError(f"cannot write {path}: {error.strerror}") from error
    return report_gaps([Gap(*row) for row in packed["gaps"]])


@dataclass
class GapReport(Report):
    spoiled_parts: set[str] = field(default_factory=set)


def report_gaps(gaps: list[Gap]) -> Report:
    """A database that is not whole in the archive is an error, and any other gap a warning."""
    warnings = [str(gap) for gap in gaps if not gap.loses_rows]
    if len(warnings) > _MAX_GAPS_SHOWN:
        warnings[_MAX_GAPS_SHOWN:] = [f"{worker.GAPS} in the archive lists {len(warnings) - _MAX_GAPS_SHOWN} more"]
    serious = [gap for gap in gaps if gap.loses_rows]
    spoiled = {worker.part_of(gap.name)[0] for gap in serious}
    return GapReport(warnings=warnings, errors=list(map(str, serious)), spoiled_parts=spoiled)


def unpack_archive(
    session: Session, image: str, archive: Archive, targets: Mapping[str, Path], operator_parts: Collection[str]
) -> None:
    """Fill `targets`, an empty directory for each part. In `operator_parts`, the old operator's files become ours."""
    account = session.layout.account
    job = {
        "action": "unpack",
        "archive": archive.path,
        "targets": {archive.stored_as.get(part, part): path for part, path in targets.items()},
        "common": list(operator_parts),
        "from": archive.metadata.uid,
        "to": [account.uid, account.gid],
    }
    with scratch_in(session, session.layout.state) as scratch:
        run_worker(session, image, scratch, [archive.path, *targets.values()], job)
