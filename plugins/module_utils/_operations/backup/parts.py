"""The directories that an archive holds, and where each is on a host."""

from __future__ import annotations

import os
import re
from pathlib import Path

from ..._base.errors import Fault, Refused, suggestion
from ..._docker.fleet import Fleet
from ..._session.session import Session
from ..._settings.contract import MEMORY

BRAIN = "brain/"
# Every brain mounts these.
COMMON = ("pricing", "recoveries")
# No instance name has a dot, and every snapshot's name has.
INSTANCE_NAME = re.compile(r"\w[\w-]*", re.ASCII)


def instance_of(part: str) -> str | None:
    """The container that owns a part: a brain, or memory."""
    return part.removeprefix(BRAIN) if part.startswith(BRAIN) or part == MEMORY else None


def path_of(session: Session, fleet: Fleet, part: str) -> Path:
    """The directory that the part's container mounts or, without a container, the one that the settings name."""
    name = instance_of(part)
    if name is None:
        return (session.layout.pricing if part == "pricing" else session.layout.recoveries).resolve()
    target = session.host.contract.data_mount(name)
    mounted = fleet.containers[name].spec.source_of(target) if name in fleet.containers else None
    if mounted and not mounted.startswith("/"):
        raise Refused(
            [Fault(name, "", f"its data is in the Docker {mounted}; move it to {session.layout.data_directory(name)}")]
        )
    return Path(mounted or session.layout.data_directory(name)).resolve()


def parts_on_host(session: Session, fleet: Fleet) -> dict[str, Path]:
    """Each part's directory. That of a removed brain is included, since its data was kept."""
    names = {path.name for path in session.layout.brain_data.glob("*") if INSTANCE_NAME.fullmatch(path.name)}
    brains = [BRAIN + name for name in sorted({*names, *fleet.containers} - {MEMORY})]
    paths = {part: path_of(session, fleet, part) for part in (*brains, MEMORY, *COMMON)}
    return {part: path for part, path in paths.items() if path.is_dir()}


def selected(session: Session, parts: list[str]) -> list[str]:
    """With brain_only, those brains' data directories and nothing else."""
    return [part for part in parts if not session.host.only or instance_of(part) in session.host.only]


def require_named(session: Session, parts: list[str], where: str) -> None:
    """Refuse a brain of this host that brain_only names and `parts` lacks. Other names may be another host's."""
    present = {name for part in parts if (name := instance_of(part))}
    known = {MEMORY, *(instance.name for instance in session.host.instances), *session.state.instances}
    faults = [
        Fault(name, "", f"has no data {where}; {suggestion(name, present)}")
        for name in session.host.only
        if name not in present and name in known
    ]
    if faults:
        raise Refused(faults)


def writers_by_path(fleet: Fleet) -> dict[Path, dict[str, str]]:
    """For each mounted directory, the running containers of any prefix that can write to it: their names by id."""
    writers: dict[Path, dict[str, str]] = {}
    for listed in (each for each in fleet.everything if each.active):
        for source in listed.writes_to:
            writers.setdefault(Path(os.path.realpath(source)), {})[listed.id] = listed.name
    return writers
