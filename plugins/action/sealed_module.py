"""For each module that works on something other than a brain host. meta/runtime.yml routes them here."""

from __future__ import annotations

from ..plugin_utils._action import ModuleAction


class ActionModule(ModuleAction):
    pass
