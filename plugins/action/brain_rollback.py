"""The controller's half of brain_rollback."""

from __future__ import annotations

from ..plugin_utils._action import HostAction


class ActionModule(HostAction):
    module = "brain_rollback"
