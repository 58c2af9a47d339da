"""The controller's half of brain_v42."""

from __future__ import annotations

from ..plugin_utils._companion import ConvergeAction


class ActionModule(ConvergeAction):
    module = "brain_v42"
