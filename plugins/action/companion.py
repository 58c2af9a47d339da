"""The controller's half of the companion systems' modules, which reads a system's settings from the inventory."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from ..module_utils._base.errors import BrainError, suggestion
from ..module_utils._base.redact import printable
from ..module_utils._operations.companions.agentibrain.vault import MARKER, Scaffold, read_scaffold
from ..module_utils._operations.companions.systems import SETTINGS
from ..module_utils._settings.agentibrain import parse
from ..module_utils._settings.companions import SYSTEMS
from ..module_utils._settings.fields import names_of
from ..plugin_utils._action import HostAction
from ..plugin_utils._variables import plain


def declared(system: str, variables: Mapping[str, Any], resolve: Callable[[Any], Any]) -> dict[str, Any]:
    """A system's settings from the variables `<system>_<name>`. Raises `Refused`, for near misses of a name too."""
    if system not in SYSTEMS:
        raise BrainError(f"there is no system {system}; {suggestion(system, SYSTEMS)}")
    known = names_of(SETTINGS[system].Settings)
    names = (name.removeprefix(f"{system}_") for name in variables if name.startswith(f"{system}_"))
    found = {
        name: plain(resolve(variables[f"{system}_{name}"])) for name in names if get_close_matches(name, known, 1, 0.8)
    }
    SETTINGS[system].parse(found)
    return found


class ActionModule(HostAction):
    internal = ("scaffold",)

    def work(self) -> dict[str, Any]:
        arguments = self.arguments
        if self.module == "companion_info":
            if arguments.get("settings") is None:
                arguments["settings"] = {system: self._declared(system) for system in arguments.get("systems", ())}
            return self.call(self.module, arguments)
        if arguments.get("settings") is None:
            arguments["settings"] = self._declared(
                self.module if self.module in SYSTEMS else arguments.get("system", "")
            )
        return self._deploy() if self.module in SYSTEMS else super().work()

    def _declared(self, system: str) -> dict[str, Any]:
        return declared(system, self.task_vars, self._templar.template)

    def _deploy(self) -> dict[str, Any]:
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
    """Scaffold a vault on the controller, so that hosts need no pip."""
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
