"""Provider keys in Secret Manager. A new value is added before an old one is touched, so readers never go without."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

from ..._base.errors import BrainError, Fault, Refused
from ..._base.parallel import in_parallel
from ..interface import ReplyLost, Secret, SecretResult, SecretVersions, marks_after, returning_fault, value_mark
from .calls import GoogleError
from .project import Project

# The number of the version that an inventory last wrote. Any newer one is someone else's.
_WRITTEN = "binabik-brain-version"
_REPLACED = "binabik-brain-replaced"


def write_secrets(
    project: Project, secrets: Sequence[Secret], *, check: bool, grace: float, overwrite: bool
) -> list[SecretResult]:
    project.caller.redactor.add(*(secret.value for secret in secrets if secret.value))
    stored = in_parallel(lambda secret: _Stored(project, secret), secrets)
    problem = (
        "someone else changed or disabled its value in the store, perhaps after a leak; put the store's value in the "
        "inventory, or replace it with -e brain_overwrite={id} (in a task, overwrite: true)"
    )
    faults = [Fault("", one.wanted.id, problem.format(id=one.wanted.id)) for one in stored if one.changed_by_others]
    faults += [returning_fault(one.wanted.id) for one in stored if one.brings_back and not one.changed_by_others]
    if faults and not overwrite:
        raise Refused(faults)
    return in_parallel(lambda one: one.converge(check, grace), stored)


def create_secret(project: Project, secret_id: str) -> Any:
    """The new secret, or None if it exists already."""
    replicas = [{"location": region} for region in project.regions]
    replication: dict[str, Any] = {"user_managed": {"replicas": replicas}} if replicas else {"automatic": {}}
    request = {"parent": project.path, "secret_id": secret_id, "secret": {"replication": replication}}
    try:
        return project.caller.call(f"write {secret_id}", project.clients.secrets.create_secret, request)
    except GoogleError as error:
        if "constraints/gcp.resourceLocations" in error.constraints:
            raise BrainError(f"{error} Name regions that the policy allows in identity.regions.") from error
        if error.code != "ALREADY_EXISTS":
            raise
    return None


def versions_of(project: Project, secret_id: str) -> SecretVersions:
    versions = _list_versions(project, secret_id)
    enabled = [_number(version) for version in versions if version.state.name == "ENABLED"]
    if versions and versions[0].state.name == "ENABLED":
        # A secret that is deleted and made again starts at version 1 again.
        return SecretVersions(f"{enabled[0]}@{versions[0].create_time.timestamp()}", enabled[1:])
    return SecretVersions("", enabled)


def _list_versions(project: Project, secret_id: str) -> list[Any]:
    """Newest first."""
    request = {"parent": project.secret_path(secret_id), "page_size": 1000}
    return project.caller.pages(f"read {secret_id}", project.clients.secrets.list_secret_versions, request, "versions")


class _Stored:
    def __init__(self, project: Project, wanted: Secret) -> None:
        self.wanted = wanted
        self._project, self._caller, self._client = project, project.caller, project.clients.secrets
        self._path = project.secret_path(wanted.id)
        self._read()

    @property
    def changed_by_others(self) -> bool:
        if self.wanted.value is None or self._matches or not self._versions:
            return False
        return not self._is_ours or self._versions[0].state.name != "ENABLED"

    @property
    def brings_back(self) -> bool:
        value = self.wanted.value
        return bool(value and not self._matches and self._marks and value_mark(self.wanted.id, value) in self._marks)

    @property
    def _marks(self) -> list[str]:
        return self._secret.annotations.get(_REPLACED, "").split() if self._secret else []

    def converge(self, check: bool, grace: float) -> SecretResult:
        name = self.wanted.id
        if self.wanted.value is None:
            if self._secret and not check:
                self._caller.find(f"delete {name}", self._client.delete_secret, {"name": self._path})
            return SecretResult(name, [f"delete {name}"] if self._secret else [])
        replaced = bool(self._versions) and not self._matches
        outdated = self._outdated(grace)
        changes = [] if self._matches else [f"{'replace' if replaced else 'create'} {name}"]
        if self._matches and self.wanted.declared and not self._is_ours:
            changes.append(f"record {name} as the inventory's")
        changes += [f"disable version {_number(version)} of {name}" for version in outdated]
        if not check:
            annotations = {}
            if self._value and not self._matches:
                annotations[_REPLACED] = " ".join(marks_after(self._marks, name, self._value, self.wanted.value))
            if not self._matches:
                self._add(self.wanted.value)
            if self.wanted.declared and not self._is_ours:
                annotations[_WRITTEN] = _number(self._versions[0])
            if annotations:
                self._annotate(annotations)
            for version in outdated:
                self._caller.call(f"retire {name}", self._client.disable_secret_version, {"name": version.name})
        return SecretResult(name, changes, replaced)

    @property
    def _is_ours(self) -> bool:
        return bool(self._secret.annotations.get(_WRITTEN) == _number(self._versions[0]))

    def _read(self) -> None:
        doing = f"read {self.wanted.id}"
        self._secret = self._caller.find(doing, self._client.get_secret, {"name": self._path})
        self._versions: list[Any] = []
        self._matches, self._value = False, ""
        if self._secret and self.wanted.value is not None:
            self._versions = _list_versions(self._project, self.wanted.id)
            if self._versions and self._versions[0].state.name == "ENABLED":
                # By number, since `latest` may lag.
                reply = self._caller.call(doing, self._client.access_secret_version, {"name": self._versions[0].name})
                self._value = reply.payload.data.decode(errors="replace")
                self._matches = reply.payload.data == self.wanted.value.encode()

    def _outdated(self, grace: float) -> list[Any]:
        now = time.time()
        ages = [max(0, now - version.create_time.timestamp()) for version in self._versions]
        replaced_ago = [(older, age) for (_, older), age in zip(pairwise(self._versions), ages, strict=False)]
        if not self._matches:
            replaced_ago += [(version, 0) for version in self._versions[:1]]
        return [version for version, age in replaced_ago if age >= grace and version.state.name == "ENABLED"]

    def _add(self, value: str) -> None:
        doing = f"write {self.wanted.id}"
        if not self._secret:
            self._secret = create_secret(self._project, self.wanted.id)
            if not self._secret:
                self._read()
        with suppress(ReplyLost):
            return self._add_version(doing, value)
        self._read()
        return self._add_version(doing, value)

    def _add_version(self, doing: str, value: str) -> None:
        if not self._matches:
            request = {"parent": self._path, "payload": {"data": value.encode()}}
            added = self._caller.call(doing, self._client.add_secret_version, request, repeatable=False)
            self._versions.insert(0, added)

    def _annotate(self, ours: dict[str, str]) -> None:
        annotations = {**self._secret.annotations, **ours}
        request = {
            "secret": {"name": self._path, "annotations": annotations},
            "update_mask": {"paths": ["annotations"]},
        }
        self._caller.call(f"annotate {self.wanted.id}", self._client.update_secret, request)


def _number(version: Any) -> str:
    return str(version.name).rpartition("/")[2]
