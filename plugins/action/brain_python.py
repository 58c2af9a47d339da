"""Install Python on a bare machine, where no module can run yet."""

from __future__ import annotations

import shlex
from typing import Any

from ..module_utils._ansible.options import Options, option
from ..module_utils._base.errors import BrainError
from ..plugin_utils._action import ModuleAction

OPTIONS = Options(script=option("str", "The shell script that installs it when given C(install).", required=True))


class ActionModule(ModuleAction):
    def read_arguments(self) -> None:
        _, self.arguments = self.validate_argument_spec(OPTIONS.argument_spec())

    def work(self) -> dict[str, Any]:
        if not self._task.check_mode:
            self.progress.say("installing Python")
            command = shlex.join(["sh", "-c", self.arguments["script"], "python.sh", "install"])
            if (reply := self._low_level_execute_command(command))["rc"]:
                raise BrainError(f"cannot install Python:\n{reply['stdout']}{reply['stderr']}".strip())
        return {"changed": True}
