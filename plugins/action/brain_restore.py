"""The controller's half of brain_restore, which also uploads the archive."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ..module_utils._base.errors import BrainError
from ..module_utils._operations.backup.archive import verify
from ..module_utils._settings.backup import RestoreOptions
from ..plugin_utils._action import HostAction
from ..plugin_utils._transfer import upload


class ActionModule(HostAction):
    def work(self) -> dict[str, Any]:
        options = self.read(RestoreOptions)
        if bool(options.restore_archive) == bool(options.restore_upload):
            raise BrainError(
                "name one archive: -e brain_restore_archive=latest, or =FILE for one on the host, "
                "or -e brain_restore_upload=FILE for one on this machine"
            )
        several = len(self.task_vars["ansible_play_hosts_all"]) > 1
        name = self.task_vars["inventory_hostname"]
        arguments = {"label": name, "taken_on": name if several else "", **self.arguments}
        local = verify(Path(options.restore_upload).expanduser()).path if options.restore_upload else None
        result = self.call(self.module, arguments)
        if result.get("lacks") and arguments.get("report_lacks"):
            return {"changed": False, "lacks": result["lacks"]}
        if local and not result.get("failed"):
            arguments.update(restore_archive=upload(self, local), restore_upload=None)
            result = self.call(self.module, arguments)
        return result
