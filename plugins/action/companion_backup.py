"""The controller's half of companion_backup, which moves its archive as brain_backup does."""

from __future__ import annotations

from . import brain_backup, companion


class ActionModule(companion.ActionModule, brain_backup.ActionModule):
    pass
