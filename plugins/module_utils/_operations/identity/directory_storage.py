"""Keep credentials in a plain directory, on a machine that is no brain host: a robot, or an operator's."""

from __future__ import annotations

import hashlib
import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ..._files.atomic import make_directory, write_file
from ..._files.layout import find_account
from ..._files.locking import locked
from ..._state.documents import dump, read_document
from ..._state.identities import CredentialRecord, IdentityRecords
from .credential_files import CredentialFiles
from .credentials import DeployResult, HostCredentials, Update, apply_updates, credential_markers


def machine_name(place: Path) -> str:
    """The name under which a host owns accounts. Host names repeat, and one machine may hold several installations."""
    machine = b""
    with suppress(OSError):
        machine = Path("/etc/machine-id").read_bytes()
    name = socket.gethostname().encode("ascii", "replace").decode()[:64]
    return f"{name}-{hashlib.sha256(machine + bytes(place)).hexdigest()[:8]}"


class DirectoryStorage:
    """Writes <name>.env and keys/<name>/. `env_files` puts an instance's entries into another file instead.

    It restarts nothing, so its jobs do not `deploy`.
    """

    def __init__(self, directory: Path, owner: str = "", env_files: Mapping[str, Path] | None = None) -> None:
        self._directory, self._owner, self._env_files = directory.absolute(), owner, env_files or {}
        self._path = self._directory / "identities.json"
        self._account = find_account(None)

    def read(self, names: Sequence[str]) -> HostCredentials:
        state = self._load()
        records = {name: state.records.get(name, CredentialRecord()) for name in names}
        held = {name: self._files(name).read(record) for name, record in records.items()}
        # Something may have loaded the present credential, so the run that replaces it leaves it working.
        readers = {f"what reads {stored.secrets_file}": credential_markers(stored.entries) for stored in held.values()}
        return HostCredentials(self._owner or state.owner, held, readers)

    def write(self, updates: Mapping[str, Update]) -> list[str]:
        make_directory(self._directory, self._account, 0o700)
        with locked(self._directory, "run this as its owner"):
            state = self._load()
            accepted = apply_updates(state.records, updates)
            for name, update in accepted.items():
                self._files(name).write(update)
            write_file(self._path, dump(IdentityRecords(self._owner or state.owner, state.records)), self._account)
            for name, update in accepted.items():
                self._files(name).remove_unused(update, in_use=lambda path: False)
        return sorted(updates.keys() - accepted.keys())

    def deploy(self, names: Sequence[str], *, emergency: bool) -> DeployResult:
        """Nothing here runs brains."""
        return DeployResult()

    def _files(self, name: str) -> CredentialFiles:
        env_file = self._env_files.get(name, self._directory / f"{name}.env")
        return CredentialFiles(env_file, self._directory / "keys" / name, self._account)

    def _load(self) -> IdentityRecords:
        return read_document(self._path, IdentityRecords) or IdentityRecords(machine_name(self._directory))
