"""Write provider keys. Infisical serves one value per name, so the old one is out of every brain's reach at once."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from ..._base.errors import BrainError, Fault, Refused
from ..._base.parallel import in_parallel
from ..._settings.identity import may_read
from ..interface import ReplyLost, Secret, SecretResult, marks_after, returning_fault, value_mark
from .client import ApiError, Client, Json
from .directory import SECRETS, Project, folder_of, managed_members
from .grants import VIEWER

# Each edit raises a secret's version, so this line in its comment tells whether anyone has edited it since.
_STAMP = "binabik.brain wrote version {}"
_ANY_STAMP = re.compile(r"\n?" + _STAMP.format(r"\d+"))
_REPLACED = "binabik.brain replaced "
_ANY_REPLACED = re.compile(rf"\n?{_REPLACED}([0-9a-f ]+)")
_REFERENCE = re.compile(r"\$\{[^}]+\}")


class SecretWriter:
    def __init__(self, client: Client, project: Project, environment: str, overwrite: bool) -> None:
        self._client, self._project, self._environment, self._overwrite = client, project, environment, overwrite
        self._folder = folder_of(project.id, environment)

    def write(self, secrets: Sequence[Secret], check: bool) -> list[SecretResult]:
        self._client.redactor.add(*(secret.value for secret in secrets if secret.value))
        if problem := self._project.environment_problem(self._environment):
            raise Refused([Fault("", "environment", problem)])
        stored = self._read()
        verbs = {secret.id: self._verb(secret, stored.get(secret.id)) for secret in secrets}
        pending = [secret for secret in secrets if verbs[secret.id]]
        if faults := list(self._faults(pending, stored)):
            raise Refused(faults)
        if not check:
            in_parallel(lambda secret: self._settle(secret, stored.get(secret.id)), pending)
        return [
            SecretResult(name, [f"{verb} secret {name}"] if verb else [], replaced=verb == "replace")
            for name, verb in verbs.items()
        ]

    def _read(self) -> dict[str, Json]:
        query = {**self._folder, "expandSecretReferences": "false", "include_imports": "false"}
        rows = self._client.call(f"read the secrets of {self._project.name}", "GET", SECRETS, query)["secrets"]
        return {row["secretKey"]: row for row in rows if row.get("type", "shared") == "shared"}

    def _verb(self, secret: Secret, row: Json | None) -> str:
        if secret.value is None:
            return "delete" if row else ""
        if row is None:
            return "create"
        if row["secretValue"] != _as_stored(secret.value):
            return "replace"
        return "adopt" if secret.declared and not _is_ours(row) else ""

    def _faults(self, pending: Sequence[Secret], stored: dict[str, Json]) -> Iterator[Fault]:
        writes = [secret for secret in pending if secret.value is not None]
        viewers = managed_members(self._client, self._project, role=VIEWER) if writes else []
        for secret in writes:
            row = stored.get(secret.id)
            if _REFERENCE.search(secret.value or ""):
                yield Fault(secret.id, "value", "holds ${...}, which Infisical would replace with another secret")
            if row and row.get("secretValueHidden"):
                yield Fault(secret.id, "", "the operator may not read it, so it cannot be compared")
            elif self._would_revert(secret, row):
                yield _reverted(secret)
            elif row and not self._overwrite and _brings_back(secret, row):
                yield returning_fault(secret.id)
            for viewer in viewers:
                if not may_read(secret.id, viewer.ownership.robot, viewer.ownership.site):
                    problem = f"{viewer.name}, of robot {viewer.ownership.robot}, reads all of {self._project.name}"
                    yield Fault(secret.id, "", problem)

    def _would_revert(self, secret: Secret, row: Json | None) -> bool:
        return row is not None and self._verb(secret, row) == "replace" and not (self._overwrite or _is_ours(row))

    def _settle(self, secret: Secret, row: Json | None) -> None:
        """After a lost reply, or another host's write of the same secret, look again and do not just repeat."""
        for _ in range(3):
            with suppress(ReplyLost):
                try:
                    return self._send(secret, row)
                except ApiError as error:
                    if "already exists" not in error.reason:
                        raise
            row = self._read().get(secret.id)
            if not self._verb(secret, row):
                return None
            if self._would_revert(secret, row):
                raise BrainError(str(_reverted(secret)))
        raise BrainError(f"Could not write {secret.id}: Infisical keeps failing to answer.")

    def _send(self, secret: Secret, row: Json | None) -> None:
        body, method = dict(self._folder), "DELETE"
        if secret.value is not None:
            comment = _ANY_STAMP.sub("", row.get("secretComment") or "") if row else ""
            if row and row["secretValue"] != _as_stored(secret.value):
                marks = marks_after(_marks(row), secret.id, row["secretValue"], secret.value)
                comment = f"{_ANY_REPLACED.sub('', comment)}\n{_REPLACED}{' '.join(marks)}"
            # A rotated value is left unstamped, so an inventory that still has the old one cannot bring it back.
            stamp = _STAMP.format(row["version"] + 1 if row else 1) if secret.declared else ""
            body |= {"secretValue": secret.value, "secretComment": f"{comment}\n{stamp}".strip()}
            method = "PATCH" if row else "POST"
        if "approval" in self._client.call(f"write {secret.id}", method, f"{SECRETS}/{secret.id}", body, once=True):
            raise BrainError(
                f"The change to {secret.id} waits for approval in Infisical; brains see it only after that."
            )


def _as_stored(value: str) -> str:
    """The server trims a value, but for one final newline."""
    return value.strip() + ("\n" if value.endswith("\n") else "")


def _marks(row: Json) -> list[str]:
    found = _ANY_REPLACED.search(row.get("secretComment") or "")
    return found[1].split() if found else []


def _brings_back(secret: Secret, row: Json) -> bool:
    value = secret.value or ""
    return row["secretValue"] != _as_stored(value) and value_mark(secret.id, value) in _marks(row)


def _is_ours(row: Json) -> bool:
    return _STAMP.format(row["version"]) in (row.get("secretComment") or "").splitlines()


def _reverted(secret: Secret) -> Fault:
    remedy = f"declare that value, or replace it with -e brain_overwrite={secret.id} (the module's overwrite)"
    return Fault(secret.id, "", f"was changed in the store, perhaps to replace a leaked value; {remedy}")
