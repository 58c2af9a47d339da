"""The controller's half of brain_update."""

from __future__ import annotations

from ..plugin_utils._building import BuildingAction


class ActionModule(BuildingAction):
    module = "brain_update"
