"""The directories that an archive holds, and where each is on a host."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..._base.errors import BrainError, Fault, Refused, suggestion
from ..._docker.data_mounts import mounted_directories
from ..._docker.fleet import Fleet, survey
from ..._docker.spec import INSTANCE_LABEL, Container
from ..._files.disk import Disk, Location
from ..._session.session import Session
from ..._settings.contract import MEMORY, PRICING_MOUNT, RECOVERIES_MOUNT
from .archive import SETTINGS, Metadata

BRAIN = "brain/"
# Followed by the name of the customer's folder.
CUSTOMER_RECOVERIES = "customer-recoveries/"
# The operator's brains all mount these.
COMMON = ("pricing", "recoveries")
_CUSTOMER_FOLDER = re.compile(r"\w[\w-]*(\.\w+)?", re.ASCII)
# No instance name has a dot, and every snapshot's name has.
INSTANCE_NAME = re.compile(r"\w[\w-]*", re.ASCII)


def instance_of(part: str) -> str | None:
    """The container that owns a part: a brain, or memory."""
    return part.removeprefix(BRAIN) if part.startswith(BRAIN) or part == MEMORY else None


def owner_of_secret(entry_name: str) -> str:
    """The part of the brain that an entry such as settings/root/secrets/<name>.env would belong to, if any."""
    if not entry_name.startswith(secrets := f"{SETTINGS}/root/secrets/"):
        return ""
    return BRAIN + entry_name.removeprefix(secrets).removeprefix("keys/").partition("/")[0].removesuffix(".env")


def customer_of(metadata: Metadata, part: str) -> str:
    saved = metadata.instances.get(instance_of(part) or "")
    return str(saved.settings.get("customer") or "") if saved else metadata.customers.get(part, "")


def customers_by_part(session: Session) -> dict[str, str]:
    """The parts that hold customers' recoveries. A folder that no brain's settings explain is its customer's name."""
    layout = session.layout
    declared = (record.settings.get("customer") for record in session.state.instances.values())
    names = {layout.customer_directory(name).name: name for name in declared if name}
    folders = sorted(path.parent.name for path in layout.customers.glob("*/recoveries"))
    return {CUSTOMER_RECOVERIES + each: names.get(each, each) for each in folders if _CUSTOMER_FOLDER.fullmatch(each)}


@dataclass(frozen=True)
class ContainerView:
    """What a container sees, so that the links in its data directory can be followed as it would follow them."""

    mounted_at: str
    # By path in the container: a writable place on the host, or None for a directory that is a part of its own.
    mounts: dict[str, str | None]


@dataclass
class HostParts:
    paths: dict[str, Path] = field(default_factory=dict)
    # By part: why it cannot be backed up.
    missing: dict[str, str] = field(default_factory=dict)


def containers_of(session: Session) -> Fleet:
    """The new container of an unfinished deploy stands for its brain while it is up, as it is the one that writes."""
    fleet = survey(session.engine, session.host.prefix, (), session.containers())
    for name, swap_record in session.unfinished.items():
        if (candidate := session.engine.inspect(swap_record.new)) and candidate.is_up:
            fleet.containers[name] = candidate
    return fleet


def path_of(session: Session, fleet: Fleet, part: str) -> Path:
    """The directory that the part's container mounts or, without a container, the one that the settings name.

    Raises `BrainError` where that is a Docker volume, or a link whose target is away.
    """
    layout, name = session.layout, instance_of(part)
    if part.startswith(CUSTOMER_RECOVERIES):
        path = layout.customers / part.removeprefix(CUSTOMER_RECOVERIES) / "recoveries"
    elif name is None:
        path = layout.pricing if part == "pricing" else layout.recoveries
    else:
        target = session.host.contract.data_mount(name)
        mounted = fleet.containers[name].spec.source_of(target) if name in fleet.containers else None
        if mounted and not mounted.startswith("/"):
            raise BrainError(f"its data is in the Docker {mounted}; move it to {layout.data_directory(name)}")
        path = Path(mounted or layout.data_directory(name))
    for link in (path, *path.parents):
        if os.path.islink(link) and not os.path.exists(link):  # noqa: PTH110, PTH114 (these never raise)
            raise BrainError(f"{link} is a link to {link.readlink()}, which is not there; is its disk mounted?")
    return path.resolve()


def parts_on_host(session: Session, fleet: Fleet) -> HostParts:
    """Each part's directory. That of a removed brain is included, since its data was kept."""
    names = {path.name for path in session.layout.brain_data.glob("*") if INSTANCE_NAME.fullmatch(path.name)}
    names.update(fleet.containers, filter(INSTANCE_NAME.fullmatch, session.unfinished))
    found, mounted = HostParts(), mounted_directories(session.engine, fleet)
    for part in (*(BRAIN + name for name in sorted(names - {MEMORY})), MEMORY, *COMMON, *customers_by_part(session)):
        name = instance_of(part) or ""
        live = fleet.containers.get(name)
        try:
            path = path_of(session, fleet, part)
        except BrainError as error:
            found.missing[part] = str(error)
            continue
        if not path.is_dir():
            if name in session.unfinished:
                found.missing[part] = f"an interrupted run left no {path}; run site, which puts it back"
            # A container that was renamed by hand is no brain of this host, and its data is saved under its real name.
            elif live and live.spec.labels.get(INSTANCE_LABEL, name) == name:
                found.missing[part] = f"its data directory {path} is not there"
        elif live and live.is_up and _runs_elsewhere(session, name, live, path, mounted):
            found.missing[part] = f"it runs on another directory than {path}; was it moved, or its disk unmounted?"
        else:
            found.paths[part] = path
    repeated = duplicates(session, fleet, found.paths)
    found.paths = {part: path for part, path in found.paths.items() if part not in repeated}
    return found


def _runs_elsewhere(
    session: Session, name: str, live: Container, path: Path, mounted: Mapping[str, Mapping[str, Location]]
) -> bool:
    """Where the kernel does not say which directory a container has, an empty one is the only sign."""
    source = live.spec.source_of(session.host.contract.data_mount(name)) or ""
    if location := mounted.get(live.id, {}).get(source):
        return location != Disk().location(path)
    return name != MEMORY and not has_data(path)


def has_data(directory: Path) -> bool:
    """A directory that is closed to this account counts as full."""
    try:
        return any(directory.iterdir())
    except OSError as error:
        return isinstance(error, PermissionError)


def duplicates(session: Session, fleet: Fleet, paths: Mapping[str, Path]) -> dict[str, str]:
    """Each part whose directory is also that of a part with a better claim to it, and that part.

    A container that was renamed by hand still mounts the directory of its old name.
    """

    def weakness(part: str) -> tuple[bool, ...]:
        name = instance_of(part) or ""
        live = fleet.containers.get(name)
        return name not in session.state.instances, not (live and live.is_up), paths[part].name != name

    owners: dict[object, str] = {}
    repeated = {}
    for part in sorted(paths, key=weakness):
        status = paths[part].stat() if paths[part].exists() else None
        owner = owners.setdefault((status.st_dev, status.st_ino) if status else paths[part], part)
        if owner != part:
            repeated[part] = owner
    return repeated


def view_of(session: Session, name: str, live: Container | None) -> ContainerView:
    mounts: dict[str, str | None] = dict.fromkeys((PRICING_MOUNT, RECOVERIES_MOUNT))
    for mount in live.spec.mounts if live else ():
        source = os.path.realpath(mount.source)
        is_data = os.path.isdir(source) or os.path.isfile(source)  # noqa: PTH112, PTH113 (these never raise)
        if is_data and mount.source.startswith("/") and source != "/" and not mount.read_only:
            mounts.setdefault(mount.target, source)
    return ContainerView(session.host.contract.data_mount(name), mounts)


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
