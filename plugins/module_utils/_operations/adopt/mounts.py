"""Tell which of a container's mounts are its manifest and its profiles, and keep the rest."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from ..._docker.spec import VOLUME, Container
from ..._files.disk import Disk
from ..._files.yamlfile import load_yaml
from ..._settings import contract as fixed
from ..._settings.environment import KEY_PATH
from ..._settings.fields import Invalid
from ..._settings.instance import Mount
from ..._settings.manifest import DEFAULT_MANIFEST
from .model import LegacyHost, Settings, most_common

PROFILES_OVERRIDE = "scenarios_file"


@dataclass(frozen=True)
class MountedManifest:
    source: Path
    target: str
    list_key: str
    variable: str | None
    # False where it arrives inside a mounted directory.
    by_itself: bool


def source_of(live: Container, target: str) -> Path | None:
    """The host's path for a path in the container."""
    path = PurePosixPath(target)
    around = (mount for mount in live.spec.mounts if path.is_relative_to(mount.target))
    mount = max(around, key=lambda mount: len(mount.target), default=None)
    return Path(mount.source, path.relative_to(mount.target)) if mount and not mount.source.startswith(VOLUME) else None


def manifest_of(live: Container, disk: Disk) -> MountedManifest | None:
    """A manifest is known by its content, since its place and its variable's name are only assumed."""
    named = {value: key for key, value in live.spec.env.items() if value.endswith((".yaml", ".yml"))}
    targets = [mount.target for mount in live.spec.mounts]
    for target in [*named, *targets]:
        if (source := source_of(live, target)) and (list_key := _list_of_servers(source, disk)):
            return MountedManifest(source, target, list_key, named.get(target), target in targets)
    return None


def _list_of_servers(path: Path, disk: Disk) -> str | None:
    with suppress(Invalid):
        document = load_yaml(disk.text(path) or "")
        for key, entries in document.items() if isinstance(document, dict) else ():
            if isinstance(entries, list) and any(isinstance(each, dict) and "url" in each for each in entries):
                return str(key)
    return None


def learn_mount_points(brains: Iterable[Container], profiles: Iterable[str | None], disk: Disk) -> dict[str, str]:
    """The facts of the contract that the brains' mounts show. `profiles` are their values of `scenarios_file`."""
    brains = list(brains)
    manifests = [manifest for live in brains if (manifest := manifest_of(live, disk))]
    defaults = [
        each.target for live in brains for each in live.spec.mounts if each.target.endswith(fixed.DEFAULT_PROFILES)
    ]
    chosen = [path for live, path in zip(brains, profiles, strict=True) if path and live.spec.source_of(path)]
    folders = [each.target for live in brains for each in live.spec.mounts if Path(each.source).name == "prompts"]
    learnt = {
        "manifest_mount": most_common(each.target for each in manifests if each.by_itself),
        "manifest_variable": most_common(each.variable for each in manifests),
        "manifest_list_key": most_common(each.list_key for each in manifests),
        # The image looks for its default profiles in one place, while an override can name any.
        "profiles_directory": most_common(folders or map(posixpath.dirname, defaults or chosen)),
    }
    return {fact: value for fact, value in learnt.items() if value}


def as_settings(mounts: Iterable[Mount]) -> list[Settings]:
    ordered = sorted(mounts, key=lambda mount: mount.target)
    return [{key: value for key, value in vars(mount).items() if value} for mount in ordered]


class BrainMounts:
    """One brain's mounts as settings. `replaced` has the targets of the mounts that a recreate makes by itself."""

    def __init__(self, legacy: LegacyHost, name: str, live: Container) -> None:
        self.legacy, self.layout, self.name, self.live = legacy, legacy.layout, name, live
        self.manifest = manifest_of(live, legacy.disk)
        self.replaced = {fixed.DATA_MOUNT, fixed.PRICING_MOUNT, fixed.RECOVERIES_MOUNT}
        self.replaced.add(live.spec.env.get(KEY_PATH, ""))

    def settings(self, overrides: dict[str, str]) -> Settings:
        """Removes `scenarios_file` from the overrides where `profiles_file` stands for it."""
        found = {"manifest": self._manifest(), "profiles_file": self._profiles_file(overrides)}
        self._note_shared_directories()
        self._leave_legacy_directories(overrides)
        return {
            **found,
            "mounts": as_settings(each for each in self.live.spec.mounts if each.target not in self.replaced),
        }

    def _manifest(self) -> str | None:
        if self.manifest is None:
            self.legacy.note(
                self.name,
                "it mounts no readable manifest, and a recreate gives it robots/r1.yaml or the built-in one",
                "put its manifest in robots/, set `manifest`, and remove `hold`",
                holds=True,
            )
            return None
        self.replaced.add(self.manifest.target)
        source, own = self.manifest.source, self.layout.manifest(self.name)
        if source == (own if self.legacy.disk.exists(own) else self.layout.manifest(DEFAULT_MANIFEST)):
            return None
        return source.stem if source == self.layout.manifest(source.stem) else self._relative(source)

    def _profiles_file(self, overrides: dict[str, str]) -> str | None:
        directory, spec = self.layout.host.contract.profiles_directory, self.live.spec
        if spec.source_of(directory) == str(self.layout.prompts):
            # A recreate mounts this folder by itself, and shows a customer's brain only the files that it uses.
            self.replaced.add(directory)
        target = overrides.get(PROFILES_OVERRIDE, "")
        if target and (source := spec.source_of(target)) and not source.startswith(VOLUME):
            del overrides[PROFILES_OVERRIDE]
            self.replaced.update((target, posixpath.join(directory, posixpath.basename(source))))
            return self._relative(Path(source))
        target = posixpath.join(directory, fixed.DEFAULT_PROFILES)
        if self.legacy.disk.exists(default := self.layout.resolve(f"prompts/{fixed.DEFAULT_PROFILES}")):
            self.replaced.add(target)
            if (source := spec.source_of(target)) and source != str(default):
                return self._relative(Path(source))
        return None

    def _relative(self, path: Path) -> str:
        """A manifest's path needs a slash, or it is taken for a name in robots/."""
        if path.is_relative_to(self.layout.root) and path.parent != self.layout.root:
            return str(path.relative_to(self.layout.root))
        return str(path)

    def _note_shared_directories(self) -> None:
        places = {
            fixed.DATA_MOUNT: self.layout.data_directory(self.name),
            fixed.PRICING_MOUNT: self.layout.pricing,
            fixed.RECOVERIES_MOUNT: self.layout.recoveries,
        }
        for target, path in places.items():
            source = self.live.spec.source_of(target)
            if (source or target == fixed.DATA_MOUNT) and Path(source or "").resolve() != path.resolve():
                where = f"in {source}" if source else "inside the container"
                self.legacy.note(
                    self.name,
                    f"its {target} is {where}, and a recreate mounts {path}",
                    "stop it, copy the content there with `docker cp`, and remove `hold`",
                    holds=True,
                )

    def _leave_legacy_directories(self, overrides: Mapping[str, str]) -> None:
        """A recreate moves old metrics and missions into the data directory, unless a setting names their old paths."""
        folders, data_directory = self.layout.host.contract.legacy_folders, self.layout.data_directory(self.name)
        sources = {str(self.layout.shared / kind / self.name) for kind in folders}
        old_mounts = [mount for mount in self.live.spec.mounts if mount.source in sources]
        values = [*self.legacy.given_env(self.live).values(), *overrides.values()]
        in_use = any(
            mount.target.startswith(f"{fixed.DATA_MOUNT}/") or any(mount.target in value for value in values)
            for mount in old_mounts
        )
        if old_mounts and (
            in_use or any(self.legacy.disk.exists(data_directory / folder) for folder in folders.values())
        ):
            self.legacy.note(
                self.name,
                "its metrics and missions stay outside its data directory, so snapshots and backups leave them out",
                "stop it, move them in, and remove their `mounts` and whatever names their old paths",
            )
        elif old_mounts:
            self.replaced.update(mount.target for mount in old_mounts)
            self.legacy.explained.update((self.name, f"mount:{mount.target}") for mount in old_mounts)
            self.legacy.note(
                self.name,
                "a recreate moves its metrics and missions into its data directory, and mounts them no longer",
                "none for a current image; for one that still writes to the old paths, add them to `mounts`",
            )
