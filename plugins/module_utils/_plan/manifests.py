"""Plan the manifests that the inventory declares, and choose each brain's."""

from __future__ import annotations

import copy
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._base.errors import Fault, suggestion
from .._files.claims import INVENTORY, Ledger
from .._files.disk import Disk
from .._files.layout import Layout
from .._files.yamlfile import dump_yaml, load_yaml
from .._settings.fields import Invalid
from .._settings.instance import Instance
from .._settings.manifest import DEFAULT_MANIFEST, built_in_manifest, check_manifest, robot_of
from .env_files import OVERWRITE_REMEDY
from .model import FileChange, Plan


@dataclass(frozen=True)
class Manifest:
    # None for the built-in one.
    path: Path | None
    content: Mapping[str, Any]
    declared: bool


def canonical(document: object) -> str:
    """The same text for documents that differ only in layout, comments and key order."""
    return json.dumps(_with_text_keys(document), default=str, sort_keys=True)


def _with_text_keys(node: object) -> object:
    if isinstance(node, Mapping):
        return {str(key): _with_text_keys(value) for key, value in node.items()}
    return [_with_text_keys(item) for item in node] if isinstance(node, list) else node


def declare_files(
    plan: Plan,
    setting: str,
    wanted: Mapping[str, str],
    path_of: Callable[[str], Path],
    as_found: Callable[[str], str | None],
) -> dict[str, str]:
    """Claim the files of a setting such as `manifests`, and refuse to revert a hand edit. Returns why each changes."""
    claims = plan.claims[setting] = copy.deepcopy(plan.claims.get(setting, {}))
    present = {key: text for key in {*claims, *wanted} if (text := as_found(key)) is not None}
    ledger = Ledger(plan.observed.state.secret, present, claims, file_exists=False)
    obstacles = ledger.declare(wanted, INVENTORY, plan.host.overwrite) if plan.request.from_inventory else {}
    for key, obstacle in obstacles.items():
        problem = f"{path_of(key)} {obstacle}; {OVERWRITE_REMEDY.format(key=key)}"
        plan.refuse(Fault("", f"brain_{setting}.{key}", problem))
    return ledger.causes


class Manifests:
    """The manifests on a host as they will be. Each is read once, however many brains use it."""

    def __init__(self, layout: Layout, disk: Disk) -> None:
        self._layout, self._disk = layout, disk
        self._list_key = layout.host.contract.manifest_list_key
        self._known: dict[Path, Manifest | None] = {
            layout.manifest(key): Manifest(layout.manifest(key), content, declared=True)
            for key, content in layout.host.manifests.items()
        }

    def plan(self, plan: Plan) -> None:
        """Add the writes of declared manifests to the plan, and the removal of those no longer declared."""
        wanted = {key: canonical(content) for key, content in plan.host.manifests.items()}
        for key, cause in declare_files(plan, "manifests", wanted, self._layout.manifest, self._as_found).items():
            content = dump_yaml(plan.host.manifests[key]) if key in wanted else None
            plan.files.append(FileChange(self._layout.manifest(key), [f"manifest {cause}"], content))
            if content is None:
                self._known[self._layout.manifest(key)] = None

    def _as_found(self, key: str) -> str | None:
        try:
            text = self._disk.text(self._layout.manifest(key))
            return None if text is None else canonical(load_yaml(text))
        except Invalid:
            return "unreadable"

    def choose(self, instance: Instance) -> Manifest:
        """Raises `Invalid` if the instance's manifest is missing or faulty."""
        for name in [instance.manifest] if instance.manifest else [instance.name, DEFAULT_MANIFEST]:
            if found := self._read(self._layout.manifest(name)):
                return found
        if instance.manifest in (None, DEFAULT_MANIFEST):
            return Manifest(None, built_in_manifest(self._list_key), declared=False)
        known = {DEFAULT_MANIFEST, *(path.stem for path, found in self._known.items() if found)}
        missing = self._layout.manifest(instance.manifest)
        raise Invalid(f"{missing} does not exist and brain_manifests lacks it; {suggestion(instance.manifest, known)}")

    def robot(self, instance: Instance) -> str | None:
        try:
            return instance.robot or robot_of(self.choose(instance).content)
        except Invalid:
            return None  # The planner reports it.

    def _read(self, path: Path) -> Manifest | None:
        if path not in self._known:
            text = self._disk.text(path)
            try:
                if text is not None:
                    check_manifest(content := load_yaml(text), self._list_key, strict=False)
            except Invalid as invalid:
                raise Invalid("; ".join(f"{path} {key}".strip() + f" {why}" for key, why in invalid.problems)) from None
            self._known[path] = None if text is None else Manifest(path, content, declared=False)
        return self._known[path]
