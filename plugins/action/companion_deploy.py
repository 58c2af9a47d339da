"""The controller's half of brain_v42 and agentibrain. It scaffolds a new vault, so that hosts need no pip."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from ..module_utils._base.errors import BrainError
from ..module_utils._base.redact import printable
from ..module_utils._operations.companions.agentibrain.vault import MARKER, Scaffold, read_scaffold
from ..module_utils._settings.agentibrain import parse
from ..plugin_utils._companion import CompanionAction


class ActionModule(CompanionAction):
    internal = ("scaffold",)

    def work(self) -> dict[str, Any]:
        self.arguments["settings"] = self.settings(self.module)
        report_lacks = self.arguments.pop("report_lacks", False)
        result = self.call(self.module, self.arguments)
        if result.get("needs_scaffold"):
            scaffold = _scaffold(parse(self.arguments["settings"]).command)
            result = self.call(self.module, {**self.arguments, "scaffold": scaffold})
        if (missing := result.get("lacks")) and report_lacks:
            return {"changed": False, "lacks": missing}
        if missing and self._task.check_mode:
            actions = [f"install {self.module}: once the host is prepared"]
            return {"changed": True, "lacks": missing, "actions": actions, "report": actions}
        return result


def _scaffold(command: str) -> Scaffold:
    beside_ansible = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    if (program := shutil.which(Path(command).expanduser(), path=beside_ansible)) is None:
        raise BrainError(
            f"a new vault needs the command {command} on the controller: pip install agentibrain, "
            "or set agentibrain_command. Nothing was changed."
        )
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(scratch, "vault")
        done = subprocess.run([program, "scaffold", tree], stdin=subprocess.DEVNULL, capture_output=True, check=False)
        if done.returncode or not (tree / MARKER).exists():
            said = printable((done.stderr or done.stdout).decode(errors="replace").strip()[-500:])
            raise BrainError(f"{program} scaffold made no vault (exit code {done.returncode}): {said}")
        return read_scaffold(tree)
