"""The controller's half of companion_restore, which moves its archive as brain_restore does."""

from __future__ import annotations

from ..plugin_utils._companion import ArchiveAction
from . import brain_restore


class ActionModule(ArchiveAction, brain_restore.ActionModule):
    pass
