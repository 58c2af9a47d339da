"""For each module that needs nothing more on the controller. meta/runtime.yml routes them here."""

from __future__ import annotations

from ..plugin_utils._action import HostAction


class ActionModule(HostAction):
    pass
