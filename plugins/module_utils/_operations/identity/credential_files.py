"""One instance's credential files: its entries in its secrets file, and a folder for the keys that those name."""

from __future__ import annotations

import hashlib
import json
import shutil
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from ..._base.errors import BrainError
from ..._files.atomic import make_directory, write_file
from ..._files.disk import Disk
from ..._files.envfile import env_file_at
from ..._files.layout import Account
from ..._secret_backends.interface import Credential
from ..._settings.environment import KEY_PATH
from ..._settings.fields import Invalid
from ..._state.identities import CredentialRecord
from .credentials import StoredCredential, Update, is_identity_entry

_FORMAT = 1


@dataclass(frozen=True)
class CredentialFiles:
    secrets_file: Path
    folder: Path
    account: Account

    @property
    def _pending(self) -> Path:
        return self.folder / "pending.json"

    @property
    def _supplied(self) -> Path:
        return self.folder / "supplied.json"

    def entries(self) -> dict[str, str]:
        return {key: value for key, value in env_file_at(self.secrets_file).values.items() if is_identity_entry(key)}

    def read(self, record: CredentialRecord, declared: Collection[str] = ()) -> StoredCredential:
        entries = self.entries()
        file = _text(Path(entries[KEY_PATH])) if entries.get(KEY_PATH) else ""
        return StoredCredential(
            record,
            str(self.secrets_file),
            str(self._supplied),
            entries,
            file,
            _text(self._supplied),
            self._read_pending(),
            [key for key in declared if is_identity_entry(key)],
        )

    def write(self, update: Update) -> None:
        """Write what must be in place before the record is."""
        if update.clear:
            self._set_entries({})
            return
        make_directory(self.folder.parent, self.account, 0o700)
        make_directory(self.folder, self.account, 0o700)
        if update.pending:
            write_file(self._pending, json.dumps({"format": _FORMAT, **asdict(update.pending)}), self.account)
        if not (credential := update.deliver):
            return
        entries = dict(credential.entries)
        if credential.file:
            # A container keeps the file that it mounted, so each credential has a name of its own.
            stem = credential.id or f"keyless-{hashlib.sha256(credential.file.encode()).hexdigest()[:16]}"
            entries[KEY_PATH] = str(self.folder / f"{stem}.json")
            write_file(Path(entries[KEY_PATH]), credential.file, self.account)
        self._set_entries(entries)

    def remove_unused(self, update: Update, in_use: Callable[[str], bool]) -> None:
        """Remove the files that the saved record no longer needs."""
        if update.clear:
            with suppress(FileNotFoundError):
                shutil.rmtree(self.folder)
            return
        keep = {self._supplied, Path(self.entries().get(KEY_PATH, "")), *([self._pending] if update.pending else [])}
        issued = {*update.record.issued, *(one for former in update.record.former for one in former.issued)}
        for path in set(self.folder.glob("*.json")) - keep:
            if path.stem not in issued and not in_use(str(path)):
                path.unlink()

    def _set_entries(self, entries: Mapping[str, str]) -> None:
        env = env_file_at(self.secrets_file)
        leftovers = {key: None for key in env.values if is_identity_entry(key) and key not in entries}
        if leftovers or entries:
            make_directory(self.secrets_file.parent, self.account, 0o700)
            write_file(self.secrets_file, env.edited({**leftovers, **entries}), self.account)

    def _read_pending(self) -> Credential | None:
        try:
            stored = json.loads(_text(self._pending))
            if stored.pop("format") > _FORMAT:
                raise BrainError(f"{self._pending} was written by a newer binabik.brain; upgrade this one")
            return Credential(**stored)
        except (ValueError, KeyError, TypeError, AttributeError):
            return None


def _text(path: Path) -> str:
    """A credential file that cannot be read is as good as none: it gets replaced."""
    try:
        return Disk().text(path) or ""
    except Invalid:
        return ""
