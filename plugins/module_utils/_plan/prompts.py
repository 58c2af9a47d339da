"""Plan the files of chat profiles: those that the inventory ships, and the directory in which each brain sees them.

Operators edit these files while brains run, so a brain mounts a directory and never a copy. The operator's brains get
<root>/prompts itself. A customer's brain gets a directory of hard links to the files that it uses.
"""

from __future__ import annotations

import hashlib
import posixpath
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from .._base.errors import Fault
from .._files.disk import MAX_FILE_BYTES
from .._files.layout import Layout
from .._files.yamlfile import dump_yaml
from .._settings.contract import DEFAULT_PROFILES
from .._settings.fields import Invalid
from .._settings.instance import Instance
from .._settings.overrides import PROFILES_KEY, effective_overrides
from .manifests import declare_files
from .model import FileChange, Plan


def shipped_path(layout: Layout, key: str) -> Path:
    return layout.prompts / (key if key.endswith((".yaml", ".yml")) else f"{key}.yaml")


class Prompts:
    """The profiles files on a host as they will be."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._layout, self._disk = plan, plan.layout, plan.observed.disk
        # What this run writes, and None for what it removes.
        self._pending: dict[Path, bytes | None] = {}
        # The files of each directory that we put together, by their name in it.
        self._directories: dict[Path, Mapping[str, Path]] = {}

    def plan_shipped(self) -> None:
        """Add the writes of `brain_profiles` to the plan, and the removal of files that it no longer has."""
        plan = self._plan
        wanted = {key: text if isinstance(text, str) else dump_yaml(text) for key, text in plan.host.profiles.items()}
        wanted = {key: text.removeprefix("\ufeff").removesuffix("\n") + "\n" for key, text in wanted.items()}
        causes = declare_files(plan, "profiles", wanted, partial(shipped_path, self._layout), self._as_found)
        for key, cause in causes.items():
            path, content = shipped_path(self._layout, key), wanted[key].encode() if key in wanted else None
            if content and len(content) > MAX_FILE_BYTES:
                plan.refuse(Fault("", f"brain_profiles.{key}", f"is over the limit of {MAX_FILE_BYTES // 2**20} MiB"))
            self._pending[path] = content
            plan.files.append(FileChange(path, [f"profiles {cause}"], content, 0o644))

    def _as_found(self, key: str) -> str | None:
        try:
            return self._disk.text(shipped_path(self._layout, key))
        except Invalid:
            return "unreadable"

    def read(self, path: Path) -> bytes | None:
        return self._pending[path] if path in self._pending else self._disk.read(path)

    def files_for(self, instance: Instance, env: Mapping[str, str]) -> dict[str, Path]:
        """The host's files that a brain uses, by their name in its prompts directory. Raises `Invalid`."""
        prompts, contract = self._layout.prompts, self._plan.host.contract
        if instance.profiles_file:
            source = self._layout.resolve(instance.profiles_file)
            name = source.name
            if self.read(source) is None:
                raise Invalid(f"{source} does not exist on the host; put it there, or in brain_profiles")
        else:
            selected = effective_overrides(instance, contract, env).get(PROFILES_KEY, DEFAULT_PROFILES)
            name = posixpath.relpath(posixpath.join(contract.profiles_directory, selected), contract.profiles_directory)
            source = prompts / name
            if name.startswith(".") or self.read(source) is None:
                return {}  # It may be one of the image's own, which a mount would hide.
        has_default = self.read(prompts / DEFAULT_PROFILES) is not None
        return {**({DEFAULT_PROFILES: prompts / DEFAULT_PROFILES} if has_default else {}), name: source}

    def directory_for(self, instance: Instance, files: Mapping[str, Path]) -> Path:
        """The directory to mount, in which the brain finds `files`."""
        prompts = self._layout.prompts
        # A symbolic link would lead nowhere in the container.
        in_place = (
            self._disk.real_path(source) == self._disk.real_path(prompts) / name for name, source in files.items()
        )
        if not instance.customer and all(in_place):
            return prompts
        # Named by its files, so that a container which is held or put back keeps the ones that it was made with.
        digest = hashlib.sha256(repr(sorted((name, str(source)) for name, source in files.items())).encode())
        directory = self._layout.customer_prompts(instance.customer) / digest.hexdigest()[:16]
        self._directories[directory] = files
        return directory

    def plan_links(self) -> None:
        """Bring the mounted directories up to date. An editor or `git pull` that replaces a file breaks its link."""
        plan = self._plan
        mounted = {mount.source for step in plan.steps if step.result for mount in step.result.mounts}
        for directory, files in self._directories.items():
            for name, source in files.items() if str(directory) in mounted else ():
                if change := self._refresh(directory / name, source):
                    plan.files.append(change)

    def _refresh(self, path: Path, source: Path) -> FileChange | None:
        content, found, original = self.read(source), self._disk.stat(path), self._disk.stat(source)
        can_link = self._device(source) == self._device(path) and (
            source in self._pending or (original is not None and self._layout.account.uid in (0, original.st_uid))
        )
        is_linked = found and original and found.st_ino == original.st_ino and source not in self._pending
        if is_linked if can_link else self._disk.read(path) == content:
            return None
        return FileChange(path, [f"follows {source}"], content, 0o644, link_to=source if can_link else None)

    def _device(self, path: Path) -> int | None:
        return next((found.st_dev for each in (path, *path.parents) if (found := self._disk.stat(each))), None)
