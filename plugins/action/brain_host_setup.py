"""Run brain_host_setup, and log in again if the account has just been given access to the engine."""

from __future__ import annotations

from typing import Any

from ..plugin_utils._action import HostAction


class ActionModule(HostAction):
    def work(self) -> dict[str, Any]:
        result = super().work()
        # A connection's groups date from its login. `meta: reset_connection` would warn under any caller's `when`.
        if result.get("session_access") is False and not self._task.check_mode:
            self._remove_tmp_path(self._connection._shell.tmpdir)
            self._connection.reset()
        return result
