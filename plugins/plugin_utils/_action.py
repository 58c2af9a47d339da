"""The controller's half of every module that works on a brain host."""

from __future__ import annotations

import gc
import getpass
import os
import socket
from collections.abc import Iterable, Mapping
from functools import cached_property
from importlib import import_module
from typing import Any, ClassVar, TypeVar

from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..module_utils._ansible.host_module import HOST_SETTINGS
from ..module_utils._ansible.options import Options
from ..module_utils._ansible.results import failure
from ..module_utils._ansible.sealing import seal
from ..module_utils._base.errors import BrainError
from ..module_utils._settings.fields import Setting, read_options, settings_of
from ..module_utils._settings.host import Host
from ..module_utils._settings.validate import parse_host
from ._variables import plain

T = TypeVar("T")
_NO_INTERPRETER = 127


class HostAction(ActionBase):
    """Fills a module's options from the inventory's variables, validates and seals them, and prints the report.

    A subclass overrides `work` to do more on the controller, or to call several modules.
    """

    # Sealed arguments that the action works out itself, and that users never give.
    internal: ClassVar[tuple[str, ...]] = ()

    host: Host
    # The task's arguments, over the variables of the module's settings.
    arguments: dict[str, Any]
    task_vars: dict[str, Any]

    @cached_property
    def module(self) -> str:
        """The module that the task names. meta/runtime.yml routes several to one action plugin."""
        return str(self._task.resolved_action or self._task.action).rpartition(".")[2]

    @cached_property
    def module_options(self) -> Options:
        # A module that runs on the controller alone has no options of its own.
        return getattr(import_module(f"..modules.{self.module}", __package__), "OPTIONS", Options(Host))

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        # Packing the engine parses all of it, and each collection would walk, and so copy, this forked worker's heap.
        gc.disable()
        self.task_vars = task_vars or {}
        try:
            self.arguments = self._given(self.module_options.settings)
            self.host = parse_host({name: self.arguments.get(name) for name in HOST_SETTINGS})
            for section in self.module_options.sections:
                if section is not Host:
                    read_options(section, self.arguments)
            result = self.work()
        except BrainError as error:
            result = failure(error)
        finally:
            gc.freeze()
            gc.enable()
            self._remove_tmp_path(self._connection._shell.tmpdir)
        if result.get("report") and not self._task.no_log:
            show(self.task_vars.get("inventory_hostname", ""), result["report"])
        return result

    def work(self) -> dict[str, Any]:
        return self.call(self.module, self.arguments)

    def read(self, section: type[T]) -> T:
        """Parse a section's variables. They reach the host only if the module's OPTIONS have the section."""
        return read_options(section, self._given(settings_of(section)))

    def _given(self, settings: Iterable[Setting]) -> dict[str, Any]:
        wanted = [each for each in settings if each.name not in self._task.args]
        usual = self.variables(each.name for each in wanted if each.variable == f"brain_{each.name}")
        others = {
            each.name: plain(self._templar.template(self.task_vars[each.variable]))
            for each in wanted
            if each.variable != f"brain_{each.name}" and each.variable in self.task_vars
        }
        return {**usual, **others, **plain(self._task.args)}

    def variables(self, names: Iterable[str]) -> dict[str, Any]:
        """The value of each `brain_<name>` that is defined and that the task's arguments leave out."""
        wanted = (name for name in names if f"brain_{name}" in self.task_vars and name not in self._task.args)
        return {name: plain(self._templar.template(self.task_vars[f"brain_{name}"])) for name in wanted}

    def call(self, module: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Run a module on the host. Settings and no_log options travel sealed, and Ansible validates the rest."""
        private = {*HOST_SETTINGS, *self.internal, *(each.name for each in self.module_options.settings)}
        private.update(name for name, spec in self.module_options.own.items() if spec.get("no_log"))
        sealed = {name: value for name, value in arguments.items() if name in private}
        rest = {name: value for name, value in arguments.items() if name not in private}
        rest["sealed"] = seal({**sealed, "who": _operator()})
        result: dict[str, Any] = self._execute_module(f"binabik.brain.{module}", rest, task_vars=self.task_vars)
        result.pop("invocation", None)
        if result.get("failed") and result.get("rc") == _NO_INTERPRETER:
            reason = "Python is missing"
            return {"failed": True, "msg": f"this host is not prepared: {reason}", "lacks": {"host": [reason]}}
        return result


def show(title: str, lines: Iterable[str]) -> None:
    """Print as it is. A callback would show a table as a quoted list."""
    Display().display("\n".join([f"{title}:", *(f"  {line}".rstrip() for line in lines)]))


def _operator() -> str:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = str(os.getuid())  # An execution environment may run under an id that has no name.
    return f"{user}@{socket.gethostname()}"
