"""Run brain_host_setup, and log in again if the account has just been given access to the engine."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        try:
            result: dict[str, Any] = self._execute_module(task_vars=task_vars)
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)
        # A connection's groups date from its login. `meta: reset_connection` would warn under any caller's `when`.
        if result.get("session_access") is False and not self._task.check_mode:
            self._connection.reset()
        return result
