"""The controller's half of brain_host_info."""

from __future__ import annotations

from typing import Any

from ..module_utils._settings.status import OPTIONS, parse_options
from ..plugin_utils._action import HostAction


class ActionModule(HostAction):
    module = "brain_host_info"
    options = OPTIONS

    def work(self) -> dict[str, Any]:
        parse_options(self.arguments)
        return super().work()
