"""Plan for instances with `renamed_from`, by showing the planner the host as it will be once they have their new names.

The renaming itself restarts nothing. The planner then finds a container with an old BRAIN_NAME, and recreates it once.
"""

from __future__ import annotations

import copy
import os
from collections.abc import Iterator, MutableMapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .._base.errors import Fault, Refused, suggestion
from .._files.disk import Disk
from .._files.layout import Layout
from .._settings.contract import MEMORY
from .._settings.instance import Instance
from .._state.records import State
from .model import Observed
from .request import Request


@dataclass(frozen=True)
class Rename:
    layout: Layout
    instance: Instance
    old: str

    @property
    def new(self) -> str:
        return self.instance.name

    @property
    def data(self) -> tuple[Path, Path]:
        return self.layout.data_directory(self.old), self.layout.data_directory(self.new)

    @property
    def secrets_file(self) -> tuple[Path, Path]:
        """The same path twice if the instance names its own file."""
        return self.layout.secrets_file(replace(self.instance, name=self.old)), self.layout.secrets_file(self.instance)

    @property
    def keys(self) -> tuple[Path, Path]:
        """The folders of its identity's key files."""
        return self.layout.secrets / "keys" / self.old, self.layout.secrets / "keys" / self.new

    def edit(self, state: State) -> None:
        """Move all that the state keeps under the old name to the new one."""
        features = state.features
        images, identities = (features.images.pins, features.images.deferred), features.identities.records
        for section in (state.instances, state.standing_notes, features.rekey.deferred, identities, *images):
            _move_key(section, self.old, self.new)
        old_file, new_file = map(str, self.secrets_file)
        _move_key(state.claims, old_file, new_file)
        record = state.instances[self.new]
        record.secrets_file = new_file if record.secrets_file == old_file else record.secrets_file
        for settings in filter(None, (record.settings, record.inventory)):
            settings["name"] = self.new
        for entry in state.serve.values():
            entry[0] = self.new if entry[0] == self.old else entry[0]


def _move_key(section: MutableMapping[str, Any], old: str, new: str) -> None:
    if old in section:
        section[new] = section.pop(old)


def pending_renames(layout: Layout, state: State) -> list[Rename]:
    """The state is the last thing to be renamed, so a rename that was cut short is still pending."""
    named = ((instance, instance.renamed_from) for instance in layout.host.present)
    return [Rename(layout, instance, old) for instance, old in named if old and old in state.instances]


def as_renamed(layout: Layout, request: Request, observed: Observed) -> Observed:
    """Raises `Refused` for a rename that would lose something."""
    if not request.from_inventory:
        return observed
    renames = pending_renames(layout, observed.state)
    faults = [*_faults_in_names(layout, observed)]
    if faults := faults or [fault for rename in renames for fault in _faults(rename, observed)]:
        raise Refused(faults)
    if not renames:
        return observed
    state, containers = copy.deepcopy(observed.state), dict(observed.fleet.containers)
    for rename in renames:
        rename.edit(state)
        _move_key(containers, rename.old, rename.new)
    paths = (pair for rename in renames for pair in (rename.data, rename.secrets_file))
    disk = _RenamedDisk({new: old for old, new in paths if not observed.disk.exists(new)})
    return replace(observed, state=state, disk=disk, fleet=replace(observed.fleet, containers=containers))


def _faults_in_names(layout: Layout, observed: Observed) -> Iterator[Fault]:
    listed, known = {each.name for each in layout.host.instances}, observed.state.instances
    unlisted, claimed = (known.keys() | observed.fleet.containers.keys()) - listed - {MEMORY}, set()
    for instance in layout.host.present:
        name, old, problem = instance.name, instance.renamed_from, ""
        if old is None:
            continue
        if old in listed or old in claimed:
            problem = f"{old} is also another instance's name or old name; remove one of them"
        elif old in known and name in known:
            problem = f"this host knows both {old} and {name}; choose an unused name, or remove renamed_from"
        elif old in unlisted and old not in known and name not in known:
            problem = f"{old} is not adopted; run adopt and site under the old name first"
        elif old not in known and name not in known and unlisted:
            # On a host with no such brain to be meant, as when it is rebuilt, the setting does nothing.
            problem = f"this host has no brain {old}; {suggestion(old, unlisted)}"
        claimed.add(old)
        if problem:
            yield Fault(name, "renamed_from", problem)


def _faults(rename: Rename, observed: Observed) -> Iterator[Fault]:
    disk, instance, old, new = observed.disk, rename.instance, rename.old, rename.new
    live = observed.fleet.containers.get(old)
    if old in observed.blocked:
        yield Fault(new, "renamed_from", f"{old} cannot be renamed while {observed.blocked[old]}")
    if live and any(listed.name == rename.layout.container(new) for listed in observed.fleet.everything):
        yield Fault(new, "renamed_from", f"the container {rename.layout.container(new)} exists; pick another name")
    for source, target in (rename.data, rename.secrets_file, rename.keys):
        if disk.exists(source) and disk.exists(target) and disk.location(source) != disk.location(target):
            yield Fault(new, "renamed_from", f"{target} exists already; move it away")
    # These defaults follow the name, and would change with it.
    manifests = (rename.layout.manifest(name) for name in (old, new))
    had, has = (disk.exists(path) or path.stem in rename.layout.host.manifests for path in manifests)
    if instance.manifest is None and had and not has:
        yield Fault(new, "manifest", f"would no longer default to robots/{old}.yaml; set `manifest: {old}`")
    if not (instance.robot_id or instance.robot) and live and live.spec.env.get("ROBOT_ID") == old:
        yield Fault(new, "robot_id", f"would no longer default to {old}; set `robot_id: {old}`")
    provisioned = observed.state.features.identities.records.get(old)
    if provisioned and instance.identity and provisioned.identity.account not in ("", instance.identity.account):
        yield Fault(new, "identity.account", f"would change with the name; set it to {provisioned.identity.account}")


class _RenamedDisk(Disk):
    """Shows, under each path that does not exist yet, what will be moved there."""

    def __init__(self, sources: dict[Path, Path]) -> None:
        super().__init__()
        self._sources = sources

    def _present(self, path: Path) -> Path:
        for target, source in self._sources.items():
            if path.is_relative_to(target):
                return source / path.relative_to(target)
        return path

    def stat(self, path: Path) -> os.stat_result | None:
        return super().stat(self._present(path))

    def has_entries(self, directory: Path) -> bool:
        return super().has_entries(self._present(directory))

    def real_path(self, path: Path) -> Path:
        return super().real_path(self._present(path))

    def read(self, path: Path) -> bytes | None:
        return super().read(self._present(path))
