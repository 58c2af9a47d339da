"""The controller's half of companion_backup, which moves its archive as brain_backup does."""

from __future__ import annotations

from ..plugin_utils._companion import ArchiveAction
from . import brain_backup


class ActionModule(ArchiveAction, brain_backup.ActionModule):
    pass
