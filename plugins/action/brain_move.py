"""The controller's half of brain_move. It works out the moves, and carries the data from one host to the other."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.errors import AnsibleError

from ..module_utils._base.clock import unique_stamp
from ..module_utils._base.errors import BrainError, Fault, Refused
from ..module_utils._operations.move.survey import HostSurvey, open_moves, waiting_moves, wanted_on
from ..plugin_utils._action import HostAction
from ..plugin_utils._transfer import fetch, upload
from ..plugin_utils._variables import plain


class ActionModule(HostAction):
    def _variable(self, name: str) -> Any:
        return plain(self._own_variables[name])

    def variables(self, names: Iterable[str]) -> dict[str, Any]:
        return {name: self._variable(f"brain_{name}") for name in names if f"brain_{name}" in self._own_variables}

    @property
    def _own_variables(self) -> Any:
        """Those of the host that the step runs on. Ansible gives a delegated task those of the host that delegates."""
        return self.task_vars["hostvars"][self._task.delegate_to or self.task_vars["inventory_hostname"]]

    def read_arguments(self) -> None:
        if self._task.args["step"] != "survey":
            super().read_arguments()

    def work(self) -> dict[str, Any]:
        step = self._task.args["step"]
        if step == "survey":
            return self._survey()
        if step in ("find", "refuse"):
            return self._find(refuse=step == "refuse")
        # Ansible removes this directory when it ends.
        packed = Path(constants.DEFAULT_LOCAL_TMP, "{destination}.{name}.{stamp}".format(**self.arguments["move"]))
        if step.startswith("receive"):
            self.progress.say("copying the data from the controller")
            self.arguments["packed"] = upload(self, packed)
            packed.unlink()
        result = super().work()
        if "packed" in result:
            self.progress.say("copying the data to the controller")
            fetch(self, result.pop("packed"), packed)
        return result

    def _survey(self) -> dict[str, Any]:
        """It never fails, since one host's trouble would end the run for all. `find` warns of a host with no survey."""
        try:
            super().read_arguments()
            result = super().work()
        except (AnsibleError, BrainError) as error:
            return {"changed": False, "msg": str(error)}
        if result.get("lacks"):
            return {"changed": False, "survey": asdict(HostSurvey(wanted_on(self.host))), "lacks": result["lacks"]}
        return {"changed": False, "msg": result["msg"]} if result.get("failed") else result

    def _find(self, *, refuse: bool) -> dict[str, Any]:
        here, results = self.task_vars["inventory_hostname"], {each["item"]: each for each in self.arguments["surveys"]}
        surveys = {host: HostSurvey(**result["survey"]) for host, result in results.items() if "survey" in result}
        if here not in surveys:
            raise BrainError(results[here]["msg"])
        moves, faults = waiting_moves(surveys, here)
        warnings = [
            f"{host} could not be asked whether it still runs {', '.join(surveys[here].missing)}: {result.get('msg')}"
            for host, result in results.items()
            if host not in surveys and surveys[here].missing
        ]
        if refuse:
            remedy = "run move, or to start it afresh here, first remove it there with `brainctl down`"
            faults += [Fault(move.name, "", f"waits to be moved here from {move.source}; {remedy}") for move in moves]
        held = {each.name for each in self.host.present if self.host.holds(each)}
        problem = "is held; to move it, name it with -e brain_only="
        faults += [Fault(move.name, "", problem + move.name) for move in moves if move.name in held and not refuse]
        if faults:
            raise Refused(faults)
        report = [f"move {move.name} from {move.source}" for move in moves]
        return {
            "changed": bool(moves),
            "warnings": warnings,
            "report": report,
            "moves": [asdict(replace(move, stamp=unique_stamp())) for move in moves],
            "open": [asdict(move) for move in open_moves(surveys) if self.host.selects(move.name)],
            "lacks": results[here].get("lacks", {}),
        }
