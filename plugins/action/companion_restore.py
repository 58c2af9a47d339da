"""The controller's half of companion_restore, which moves its archive as brain_restore does."""

from __future__ import annotations

from . import brain_restore, companion


class ActionModule(companion.ActionModule, brain_restore.ActionModule):
    pass
