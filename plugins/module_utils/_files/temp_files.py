"""Where runs keep work in progress, and how what an interrupted run left there is found and removed."""

from __future__ import annotations

import os
import re
import shutil
import socket
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from .._settings.contract import MEMORY
from .layout import Layout

MOVING_NOTE = "binabik-moving"
_PARTIAL_COPY = re.compile(r".+\.partial-\d{8}T\d{6}Z-[0-9a-f]{4}")


def scratch_stem(layout: Layout) -> str:
    return f".{socket.gethostname()}.{layout.host.prefix}.partial."


def build_context(layout: Layout) -> Path:
    return layout.src / f".{layout.host.prefix}.context"


def build_note(layout: Layout) -> Path:
    """A file that exists from the start of a build until its image has a lasting tag."""
    return layout.state / "building"


def half_moved_clones(layout: Layout) -> list[Path]:
    """Clones in the usual places whose checkout was interrupted. A build repairs one elsewhere when it next uses it."""
    return [path for path in (layout.root, *layout.src.glob("*")) if os.path.lexists(path / ".git" / MOVING_NOTE)]


def has_temp_files(layout: Layout, names: Iterable[str]) -> bool:
    """Whether a run that lost its engine or its disk left something that it could not clear."""
    return bool(build_note(layout).exists() or partial_copies(layout, names))


def partial_copies(layout: Layout, names: Iterable[str]) -> list[Path]:
    """Unfinished copies of data directories. They are root's, so only a helper can remove them."""
    parents = {layout.shared, *(layout.data_directory(name).resolve().parent for name in (MEMORY, *names))}
    return [path for parent in parents for path in parent.glob("*.partial-*") if _PARTIAL_COPY.fullmatch(path.name)]


def remove_temp_files(layout: Layout) -> None:
    """Call it under the host lock. A staged env file holds secrets, and a backup's scratch files can be large."""
    staged = [path for place in (layout.state, layout.secrets, layout.robots) for path in place.rglob(".*.tmp")]
    for path in (*staged, layout.env_file.with_name(f".{layout.env_file.name}.tmp")):
        with suppress(OSError):
            path.unlink()
    scratch = (path for place in (layout.state, layout.archives) for path in place.glob(".*.partial.*"))
    for path in (build_context(layout), *(each for each in scratch if each.name.startswith(scratch_stem(layout)))):
        shutil.rmtree(path, ignore_errors=True)
