"""List what takes space on a host and is not in use, and delete the items that are selected."""

from __future__ import annotations

import os
import re
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from .._base.clock import DAY
from .._base.errors import BrainError, Fault, Refused, suggestion
from .._base.text import readable_size, table
from .._deploy import data_copy, snapshots
from .._deploy.recovery import clear_leftovers
from .._docker import images
from .._docker.data_mounts import mounted_directories
from .._docker.fleet import survey
from .._files.disk import Disk
from .._plan.request import Request
from .._session.prerequisites import layout_of
from .._session.report import Report
from .._session.session import Session
from .._settings.clean import ARCHIVE, IMAGE, REMOVED_BRAIN, SET_ASIDE, SNAPSHOT, VOLUME, CleanOptions
from .._settings.contract import MEMORY
from .._settings.host import Host
from .._state.pins import pins_in_force
from .._state.records import load_state

_COPY = re.compile(r"(?P<of>.+)\.(?P<kind>[a-z-]+)-(?P<stamp>(?P<time>\d{8}T\d{6}Z)-[0-9a-f]{4})")
_WHY_SET_ASIDE = {
    snapshots.FAILED: "what a failed deploy or restore had written",
    snapshots.NEWER: "the data that a rollback replaced",
    snapshots.MOVED: "the data of a brain as it left for another host",
    snapshots.BEFORE_RESTORE: "what a restore replaced",
    snapshots.BEFORE_DEPLOY: "the data from before a failed deploy",
}


@dataclass
class Item:
    name: str
    kind: str
    size: int
    # Seconds since the epoch.
    made: float
    detail: str
    delete: Callable[[], object] = field(repr=False)
    only_by_name: bool = False

    @property
    def days_old(self) -> int:
        return max(int((time.time() - self.made) // DAY), 0)


@dataclass
class CleanReport(Report):
    items: list[Item] = field(default_factory=list)
    deleted: list[Item] = field(default_factory=list)
    free: int = 0

    def body(self) -> list[str]:
        if self.deleted or self.errors:
            total = readable_size(sum(item.size for item in self.deleted))
            return [*super().body(), f"{'This would free' if self.check else 'Freed'} {total}."]
        rows = [
            (each.name, each.kind, readable_size(each.size), f"{each.days_old} d", each.detail) for each in self.items
        ]
        listing = table(("NAME", "KIND", "SIZE", "AGE", "WHAT"), rows) if rows else []
        total = readable_size(sum(item.size for item in self.items))
        return [*listing, f"{total} could be deleted. The disk has {readable_size(self.free)} free."]

    def as_dict(self) -> dict[str, Any]:
        listed = [
            {"name": each.name, "kind": each.kind, "bytes": each.size, "days_old": each.days_old, "what": each.detail}
            for each in self.items
        ]
        deleted = [item.name for item in self.deleted]
        return {"actions": self.actions(), "listed": listed, "deleted": deleted, "free_bytes": self.free}


def clean(host: Host, request: Request, options: CleanOptions, backup_directory: str = "") -> CleanReport:
    """Raises `Refused`, with nothing deleted, for a name that is not in the listing."""
    if host.only:
        raise Refused([Fault("", "brain_only", "does not apply to clean; name what to delete in brain_clean_names")])
    deletes = bool(options.clean_names or options.clean_all) and layout_of(host).shared.is_dir()
    # A listing need not wait for the lock.
    with Session(host, replace(request, check=request.check or not deletes)) as session:
        report = CleanReport(check=request.check, items=_Finder(session).items(backup_directory))
        if selected := _select(report.items, options):
            clear_leftovers(session)
        elif options.clean_all:
            report.notes.append("Nothing matches the selection, so nothing was deleted.")
        for item in selected:
            if not session.interrupted.is_set():
                _delete(session, item, report)
        with suppress(FileNotFoundError):
            report.free = shutil.disk_usage(session.layout.shared).free
        return report


def _select(items: list[Item], options: CleanOptions) -> list[Item]:
    names = [item.name for item in items]
    if unknown := [name for name in options.clean_names if name not in names]:
        raise Refused(Fault(name, "", f"is in use or does not exist; {suggestion(name, names)}") for name in unknown)
    if twice := [name for name in options.clean_names if names.count(name) > 1]:
        raise Refused(Fault(name, "", "names more than one item; delete the right one by hand") for name in twice)
    return [
        item
        for item in items
        if item.name in options.clean_names
        or (item.kind in options.clean_all and not item.only_by_name and item.days_old >= options.clean_older_than)
    ]


def _delete(session: Session, item: Item, report: CleanReport) -> None:
    description = f"{item.kind}, {readable_size(item.size)}"
    if not report.check:
        session.begin_changes()
        session.request.progress(item.name, "deleting")
        try:
            item.delete()
        except (BrainError, OSError) as error:
            report.errors.append(f"{item.name}: {error}")
            return
        session.journal.add(item.name, "deleted", description)
    report.deleted.append(item)
    report.add_change(f"delete {item.name}", description)


class _Finder:
    """Finds what could be deleted. Nothing that a container mounts or an interrupted deploy needs is among it."""

    def __init__(self, session: Session) -> None:
        self.session, self.layout, self.state, self.disk = session, session.layout, session.state, Disk()
        self.fleet = fleet = survey(session.engine, session.host.prefix)
        sources = (Path(source) for listed in fleet.everything for source in listed.reads if source.startswith("/"))
        self.mounted = {*map(self.disk.location, sources)}
        self.mounted.update(
            each for own in mounted_directories(session.engine, fleet).values() for each in own.values()
        )
        self.unsettled = {*session.unfinished, *session.damaged_swaps}

    def items(self, backup_directory: str) -> list[Item]:
        found = [*self._copies(), *self._removed_brains(), *self._archives(backup_directory)]
        return sorted([*found, *self._images(), *self._volumes()], key=lambda item: (item.kind, item.name))

    def _is_in_use(self, directory: Path) -> bool:
        own = self.disk.location(directory)
        return any(each.device == own.device and each.path.is_relative_to(own.path) for each in self.mounted)

    def _copies(self) -> Iterator[Item]:
        layout, live = self.layout, (self.layout.data_directory(name) for name in (MEMORY, *self.state.instances))
        parents = {path.resolve() for path in (layout.shared, layout.brain_data, layout.state)}
        parents.update(path.resolve().parent for path in live)
        needed = {record.stamp for record in self.session.unfinished.values()}
        for path in (path for parent in sorted(parents) for path in parent.glob("*.*-*")):
            copy = _COPY.fullmatch(path.name)
            if not copy or copy["stamp"] in needed or copy["of"] in self.session.damaged_swaps:
                continue
            if path.is_symlink() or not path.is_dir() or self._is_in_use(path):
                continue
            made = datetime.strptime(copy["time"], "%Y%m%dT%H%M%S%z").timestamp()
            delete = partial(self._discard, path)
            if copy["kind"] in _WHY_SET_ASIDE:
                yield Item(path.name, SET_ASIDE, _size(path), made, _WHY_SET_ASIDE[copy["kind"]], delete)
            elif copy["kind"] == snapshots.SNAPSHOT:
                yield Item(
                    path.name, SNAPSHOT, _size(path), made, "what a rollback with its snapshot would use", delete
                )

    def _discard(self, path: Path) -> None:
        if path.parent == self.layout.state.resolve():
            shutil.rmtree(path)
        elif image := snapshots.helper_image(self.session):
            snapshots.discard(self.session, image, path)
        else:
            raise BrainError(f"no brain image is here to delete root's files with; use `sudo rm -r {path}`")

    def _removed_brains(self) -> Iterator[Item]:
        wanted = {each.name for each in self.session.host.present} | self.fleet.containers.keys() | self.unsettled
        wanted.update(each.renamed_from for each in self.session.host.present if each.renamed_from)
        if not self.session.request.from_inventory:
            declared = ((name, record.inventory) for name, record in self.state.instances.items())
            wanted.update(name for name, inventory in declared if inventory and inventory.get("state") != "absent")
        # Hosts with another brain_prefix may keep their brains in the same place.
        for path in self.layout.state.parent.glob("*/state.json"):
            if path.parent != self.layout.state:
                wanted.update(load_state(path).instances)
        taken = {self.disk.location(self.layout.data_directory(name)) for name in (MEMORY, *wanted)}
        for path in sorted(self.layout.brain_data.glob("*")):
            is_free = path.is_dir() and self.disk.location(path) not in taken and not self._is_in_use(path)
            if is_free and re.fullmatch(r"[\w-]+", path.name):
                last_write = self.disk.last_write(path) / 1e9 or path.stat().st_mtime
                delete = partial(self._delete_brain, path)
                yield Item(path.name, REMOVED_BRAIN, _size(path.resolve()), last_write, f"its data, in {path}", delete)

    def _delete_brain(self, path: Path) -> None:
        self._discard(path.resolve())
        path.unlink(missing_ok=True)  # It may be a link.

    def _archives(self, backup_directory: str) -> Iterator[Item]:
        directory = self.layout.resolve(backup_directory) if backup_directory else self.layout.archives
        for path in directory.glob("*.tar"):
            if re.fullmatch(r".+-\d{8}T\d{6}Z\.tar", path.name) and path.is_file():
                status = path.stat()
                yield Item(
                    path.name, ARCHIVE, status.st_size, status.st_mtime, f"a backup, in {directory}", path.unlink
                )

    def _images(self) -> Iterator[Item]:
        """Those that are kept for a rollback, and those that we built and that have lost their tag."""
        engine, host = self.session.engine, self.session.host
        with engine.api("list images") as api:
            untagged = api.images(filters={"dangling": True, "label": images.CONTEXT_LABEL})
            in_use = {row["ImageID"] for row in api.containers(all=True)}
        in_use.update(pin.image_id for pin in pins_in_force(self.state).values())
        in_use.update(pin.image_id for pin in self.state.features.images.deferred.values())
        for tag, row in images.kept(engine, host.prefix).items():
            # With another tag, it would stay on the disk.
            if row["Id"] not in in_use and [name for name in row["RepoTags"] if "@" not in name] == [tag]:
                delete, detail = partial(self._delete_image, row["Id"]), "kept for a rollback or a second try"
                yield Item(
                    images.short(row["Id"]), IMAGE, row["Size"], row["Created"], detail, delete, only_by_name=True
                )
        for row in (row for row in untagged if row["Id"] not in in_use):
            delete = partial(self._delete_image, row["Id"])
            yield Item(images.short(row["Id"]), IMAGE, row["Size"], row["Created"], "an earlier build", delete)

    def _delete_image(self, image: str) -> None:
        with self.session.engine.api(f"remove the image {images.short(image)}") as api:
            api.remove_image(image)

    def _volumes(self) -> Iterator[Item]:
        prefix = self.session.host.prefix
        with self.session.engine.api("list volumes") as api:
            rows = api.volumes(filters={"dangling": True})["Volumes"] or []
            rows = [row for row in rows if row["Name"].startswith(prefix)]
            if all(os.access(row["Mountpoint"], os.R_OK) for row in rows):
                sizes = {row["Name"]: _size(Path(row["Mountpoint"])) for row in rows}
            else:
                # This call is slow, since it measures every image and container too.
                sizes = {row["Name"]: max(row["UsageData"]["Size"], 0) for row in api.df()["Volumes"]}
        for row in rows:
            made = datetime.fromisoformat(row["CreatedAt"].replace("Z", "+00:00")).timestamp()
            delete = partial(self._delete_volume, row["Name"])
            yield Item(row["Name"], VOLUME, sizes.get(row["Name"], 0), made, "no container uses it", delete)

    def _delete_volume(self, name: str) -> None:
        with self.session.engine.api(f"remove the volume {name}") as api:
            api.remove_volume(name)


def _size(directory: Path) -> int:
    return data_copy.measure(str(directory))[0]
