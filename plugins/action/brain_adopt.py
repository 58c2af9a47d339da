"""The controller's half of brain_adopt, which writes the host's variables."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ..module_utils._base.errors import BrainError, Fault, Refused, suggestion
from ..module_utils._operations.adopt.inventory import as_variables, default_path, render, write_variables
from ..module_utils._settings.contract import MEMORY
from ..plugin_utils._action import HostAction


class ActionModule(HostAction):
    def work(self) -> dict[str, Any]:
        path = self._path()
        self._require_known()
        result = super().work()
        if result.get("failed"):
            return result
        names = [*result.pop("containers"), *(instance.name for instance in self.host.instances)]
        result.pop("diff", None)
        if self.task_vars.get("adopt_names_only"):
            return {"changed": False, "names": names}
        # A setting that the inventory has already, perhaps in the group's variables, is not written again.
        unstated = {key: value for key, value in result["settings"].items() if value != self.arguments.get(key)}
        is_listed = bool(self.host.instances)
        if not (result["adopted"] or (unstated.get("instances") and not is_listed)):
            result["report"].append("There is nothing more to adopt here.")
        elif unstated:
            text = render(as_variables(unstated))
            written, changed = write_variables(path, text, aside=is_listed, check=self._task.check_mode)
            result.update(path=str(written), changed=result["changed"] or changed)
            if changed:
                result["diff"] = {"before": "", "after": text, "after_header": str(written)}
            result["report"] += ["", self._next_step(path, written)]
        return result

    def _require_known(self) -> None:
        """A name may be another host's, so the playbook first collects the names of all of them."""
        if "adopt_known" in self.task_vars:
            known = {MEMORY, *self._templar.template(self.task_vars["adopt_known"])}
            if unknown := sorted(set(self.host.only) - known):
                problems = (f"no host in this run has {name}; {suggestion(name, known)}" for name in unknown)
                raise Refused(Fault("", "brain_only", problem) for problem in problems)

    def _path(self) -> Path:
        if chosen := self.arguments.get("adopt_file"):
            return Path(str(chosen)).expanduser().absolute()
        if not (directory := self.task_vars.get("inventory_dir")):
            raise BrainError("this inventory has no directory; name a file with -e brain_adopt_file=...")
        return default_path(Path(directory), self.task_vars["inventory_hostname"], in_use=bool(self.host.instances))

    def _next_step(self, path: Path, written: Path) -> str:
        verb = "would go to" if self._task.check_mode else "are in"
        if written != path:
            return f"The inventory stays as it is. The settings as read {verb} {written}: merge them, and adopt again."
        return f"The host's variables {verb} {written}. Read them, then run `site --check`."
