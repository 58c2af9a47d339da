"""The controller's half of brain_backup, which also fetches the archive."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

from ..module_utils._base.errors import BrainError
from ..module_utils._operations.backup.archive import verify
from ..module_utils._settings.backup import BackupOptions
from ..plugin_utils._action import HostAction
from ..plugin_utils._transfer import fetch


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
                fetch(self, source, partial)
                verify(partial)
                partial.chmod(0o600)
                partial.replace(copy)
        except (OSError, BrainError) as error:
            raise BrainError(f"{source} is on the host, but could not be fetched: {error}") from error
