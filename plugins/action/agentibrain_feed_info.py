"""The controller's half of agentibrain_feed_info, which a client's task delegates to the kernel's host."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ..module_utils._base.errors import BrainError
from ..module_utils._operations.companions.service import url_of
from ..module_utils._settings.agentibrain import parse
from ..module_utils._settings.companions import AGENTIBRAIN
from ..plugin_utils._action import HostAction
from ..plugin_utils._variables import brain_variables
from .companion import declared


class ActionModule(HostAction):
    @property
    def _server(self) -> str:
        return str(self._task.delegate_to or self.task_vars["inventory_hostname"])

    def variables(self, names: Iterable[str]) -> dict[str, Any]:
        """A delegated task sees the client's variables, and needs the server's."""
        return brain_variables(self.task_vars["hostvars"][self._server], names)

    def work(self) -> dict[str, Any]:
        servers, client = self.task_vars["groups"].get("agentibrain_hosts", []), self.arguments.pop("client", "")
        if client and (
            self._server not in servers or (len(servers) > 1 and "agentibrain_server" not in self.task_vars)
        ):
            raise BrainError(f"set agentibrain_server to one of agentibrain_hosts: {', '.join(servers)}")
        raw = self.arguments.get("settings") or declared(
            AGENTIBRAIN, self.task_vars["hostvars"][self._server], lambda value: value
        )
        settings = parse(raw)
        if settings.state == "absent":
            return {"changed": False, "state": "absent", "url": "", "token": ""}
        url = settings.url or url_of(settings.bind, settings.port)
        if client not in ("", self._server) and not settings.url and url.startswith(("http://127.", "http://[::1]")):
            raise BrainError(
                f"{client} has no address for the API on {self._server}; set agentibrain_bind or agentibrain_url there"
            )
        result = self.call(self.module, {**self.arguments, "settings": raw})
        if not result.get("token") and self._task.check_mode and (result.get("lacks") or not result.get("failed")):
            result = {"changed": False, "token": "not generated yet"}
        if not result.get("token") and not result.get("failed"):
            raise BrainError(f"agentibrain is not on {self._server}; run site there first")
        return result if result.get("failed") else {**result, "state": "present", "url": url}
