"""Fail a host with a message that is printed once."""

from __future__ import annotations

from typing import Any

from ..module_utils._ansible.options import Options, option
from ..module_utils._base.errors import BrainError
from ..plugin_utils._action import ModuleAction

OPTIONS = Options(msg=option("str", "Why the host fails.", required=True))


class ActionModule(ModuleAction):
    _requires_connection = False

    def read_arguments(self) -> None:
        _, self.arguments = self.validate_argument_spec(OPTIONS.argument_spec())

    def work(self) -> dict[str, Any]:
        raise BrainError(self.arguments["msg"])
