"""Keep credentials in a plain directory, on a machine that is no brain host: a robot, or an operator's."""

from __future__ import annotations

import hashlib
import json
import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from .._errors import BrainError
from .._files.atomic import make_directory, write_file
from .._files.layout import find_account
from .._files.locking import locked
from .holdings import Deployed, Holdings, Record, Update, advance, marks
from .shelf import Shelf

_FORMAT = 1


def machine_name(place: Path) -> str:
    """Names a host to the store. Host names repeat, and one machine may hold several installations."""
    machine = b""
    with suppress(OSError):
        machine = Path("/etc/machine-id").read_bytes()
    name = socket.gethostname().encode("ascii", "replace").decode()[:64]
    return f"{name}-{hashlib.sha256(machine + bytes(place)).hexdigest()[:8]}"


class DirectoryKeeper:
    """Writes <name>.env and keys/<name>/. `env_files` puts an instance's entries into another file instead.

    It restarts nothing, so its jobs do not `deploy`.
    """

    def __init__(self, directory: Path, owner: str = "", env_files: Mapping[str, Path] | None = None) -> None:
        self._directory, self._owner, self._env_files = directory.absolute(), owner, env_files or {}
        self._path = self._directory / "identities.json"
        self._account = find_account(None)

    def read(self, names: Sequence[str]) -> Holdings:
        state = self._load()
        records = {name: Record(**state["records"].get(name, {})) for name in names}
        held = {name: self._shelf(name).read(record) for name, record in records.items()}
        # Something may have loaded the present credential, so the run that replaces it leaves it working.
        readers = {f"what reads {holding.secrets_file}": marks(holding.entries) for holding in held.values()}
        return Holdings(self._owner or state["owner"], held, readers)

    def write(self, updates: Mapping[str, Update]) -> list[str]:
        make_directory(self._directory, self._account, 0o700)
        with locked(self._directory, "run this as its owner"):
            state = self._load()
            accepted = advance(state["records"], updates)
            for name, update in accepted.items():
                self._shelf(name).put(update)
            write_file(self._path, json.dumps({**state, "owner": self._owner or state["owner"]}), self._account)
            for name, update in accepted.items():
                self._shelf(name).tidy(update, in_use=lambda path: False)
        return sorted(updates.keys() - accepted.keys())

    def deploy(self, names: Sequence[str], *, emergency: bool) -> Deployed:
        """Nothing here runs brains."""
        return Deployed()

    def _shelf(self, name: str) -> Shelf:
        env_file = self._env_files.get(name, self._directory / f"{name}.env")
        return Shelf(env_file, self._directory / "keys" / name, self._account)

    def _load(self) -> dict[str, Any]:
        try:
            state: dict[str, Any] = json.loads(self._path.read_bytes())
            if state["format"] > _FORMAT:
                raise BrainError(f"{self._path} was written by a newer binabik.brain; upgrade this one")
        except FileNotFoundError:
            return {"format": _FORMAT, "owner": machine_name(self._directory), "records": {}}
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise BrainError(f"cannot read {self._path}: {error}") from error
        return state
