"""Run the worker in a helper container."""

from __future__ import annotations

import inspect
import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..._base.errors import BrainError
from ..._docker.fleet import Fleet
from ..._files.atomic import give
from ..._files.temp_files import scratch_stem
from ..._session.session import Session
from ..._settings.contract import MEMORY
from . import worker


def helper_image(session: Session, fleet: Fleet) -> str:
    """An image on this host that has Python. That of a brain which has run is known to work."""
    host = session.host
    ranked = sorted(fleet.containers.items(), key=lambda item: (item[0] == MEMORY, not item[1].is_up))
    references = [*(container.image_id for _, container in ranked), host.image, *map(host.image_of, host.present)]
    for reference in references:
        if image := session.engine.image(reference):
            return image.id
    if "/" not in host.image:
        raise BrainError(f"only a container can reach the stores, and {host.image} is not on this host; run site first")
    if not session.request.check:
        session.engine.pull(host.image)
    return host.image


@contextmanager
def scratch_in(session: Session, parent: Path) -> Iterator[Path]:
    """A private directory for one job. Those of killed runs go first: their helpers were reaped on taking the lock."""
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
    (scratch / "job.json").write_text(json.dumps(job, default=str))
    paths = {scratch, *sees}
    outermost = tuple(sorted(path for path in paths if paths.isdisjoint(path.parents)))
    command = ("python3", "-I", "-S", "-W", "ignore", "-c", inspect.getsource(worker), scratch / "job.json")
    try:
        result: dict[str, Any] = json.loads(session.helpers.run(image, outermost, *command))
    except BrainError as error:
        reason = str(error).rpartition("  | ")[2]
        raise BrainError(f"cannot {job['action']} the archive: {reason}") from error
    return result
