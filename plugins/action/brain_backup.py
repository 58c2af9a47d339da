"""The controller's half of brain_backup, which also fetches the archive."""

from __future__ import annotations

import base64
import itertools
import shlex
import tempfile
from pathlib import Path
from typing import Any

from ..module_utils._base.errors import BrainError
from ..module_utils._operations.backup.archive import verify
from ..module_utils._settings.backup import BackupOptions
from ..plugin_utils._action import HostAction

_PIECE_MIB = 8


class ActionModule(HostAction):
    def work(self) -> dict[str, Any]:
        fetch_to = self.read(BackupOptions).backup_fetch_to
        result = self.call(self.module, {"label": self.task_vars["inventory_hostname"], **self.arguments})
        if fetch_to and result.get("path"):
            copy = Path(fetch_to).expanduser().absolute() / Path(result["path"]).name
            if not self._task.check_mode:
                self._fetch(result["path"], copy)
            result["fetched"] = str(copy)
            result["report"].append(f"{'Would fetch' if self._task.check_mode else 'Fetched'} it to {copy}.")
        return result

    def _fetch(self, source: str, copy: Path) -> None:
        try:
            copy.parent.mkdir(0o700, parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".partial.", dir=copy.parent) as scratch:
                partial = Path(scratch, copy.name)
                if self._connection.become:
                    self._fetch_in_pieces(source, partial)
                else:
                    self._connection.fetch_file(source, str(partial))
                verify(partial)
                partial.chmod(0o600)
                partial.replace(copy)
        except (OSError, BrainError) as error:
            raise BrainError(f"{source} is on the host, but could not be fetched: {error}") from error

    def _fetch_in_pieces(self, source: str, partial: Path) -> None:
        """File transfer cannot use become, and Ansible's own way round that reads the whole file into memory."""
        context = self._connection._play_context
        # Or -vvv would print each piece.
        logged, context.no_log = context.no_log, True
        try:
            with partial.open("wb") as file:
                for start in itertools.count(0, _PIECE_MIB):
                    read = f"dd status=none bs=1M skip={start} count={_PIECE_MIB} if={shlex.quote(source)} | base64 -w0"
                    reply = self._low_level_execute_command(read)
                    if reply["rc"]:
                        raise BrainError(reply["stderr"].strip())
                    if not file.write(base64.b64decode(reply["stdout"])):
                        return
        finally:
            context.no_log = logged
