"""The controller's half of the modules."""

from __future__ import annotations

import getpass
import hashlib
import os
import secrets
import socket
from collections.abc import Iterable, Mapping
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from ansible import constants
from ansible.errors import AnsibleAction
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..module_utils._ansible.host_module import HOST_SETTINGS
from ..module_utils._ansible.options import Options
from ..module_utils._ansible.results import failure
from ..module_utils._ansible.sealing import KEY_VARIABLE, seal
from ..module_utils._base.errors import BrainError
from ..module_utils._operations.install.stamp import digest_of
from ..module_utils._settings.fields import Setting, read_options, settings_of
from ..module_utils._settings.host import Host
from ..module_utils._settings.validate import parse_host
from ..module_utils._settings.variables import RunOptions
from ._checkout import describe_checkout
from ._output import Progress, show, without_actions
from ._variables import from_json, plain, playbooks_in_run
from .brainctl import bundle

T = TypeVar("T")
_NO_INTERPRETER = 127
_BEFORE_INSTALLATION = ("brain_host_setup", "brain_commands", "brain_adopt")
# A worker serves one task, during which the files stay as they are.
sources = cache(bundle.sources)


class ModuleAction(ActionBase):
    """Runs a module with its secrets sealed and kept off the disk, and prints its progress, report and failure.

    A subclass overrides `work` to do more on the controller, or to call several modules.
    """

    # Sealed arguments that the action works out itself, and that users never give.
    internal: ClassVar[tuple[str, ...]] = ()

    # The task's arguments, over the variables of the module's settings.
    arguments: dict[str, Any]
    task_vars: dict[str, Any]
    progress: Progress

    @cached_property
    def module(self) -> str:
        """The module that the task names. meta/runtime.yml routes several to one action plugin."""
        return str(self._task.resolved_action or self._task.action).rpartition(".")[2]

    @cached_property
    def module_options(self) -> Options:
        return _options_of(self.module)

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        self.task_vars = task_vars or {}
        name = str(self._task.delegate_to or self.task_vars.get("inventory_hostname", ""))
        try:
            with Progress(name, hides_steps=bool(self._task.no_log)) as self.progress:
                self.read_arguments()
                result = self.work()
            if result.get("changed") and not result.get("failed") and self._fails_on_changes():
                result.update(failed=True, msg="Changes are pending, and brain_fail_on_changes is set.")
        except BrainError as error:
            result = failure(error)
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)
        self._show_report(name, result)
        if result.get("failed"):
            self._fail_briefly(result)
        return result

    def read_arguments(self) -> None:
        self.arguments = self._given(self.module_options.settings)

    def work(self) -> dict[str, Any]:
        return self.call(self.module, self.arguments)

    def read(self, section: type[T]) -> T:
        """Parse a section's variables. They reach the host only if the module's OPTIONS have the section."""
        return read_options(section, self._given(settings_of(section)))

    def variables(self, names: Iterable[str]) -> dict[str, Any]:
        """The value of each `brain_<name>` that is defined."""
        return {name: self._variable(f"brain_{name}") for name in names if f"brain_{name}" in self.task_vars}

    def _variable(self, name: str) -> Any:
        return plain(self._templar.template(self.task_vars[name]))

    def _given(self, settings: Iterable[Setting]) -> dict[str, Any]:
        wanted = {each.name: each for each in settings if each.name not in self._task.args}
        found = self.variables([name for name, each in wanted.items() if each.variable == f"brain_{name}"])
        for name, each in wanted.items():
            if each.variable != f"brain_{name}" and each.variable in self.task_vars:
                found[name] = self._variable(each.variable)
        return {**{name: from_json(wanted[name], value) for name, value in found.items()}, **plain(self._task.args)}

    def call(self, module: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Run a module. Settings and no_log options travel sealed, and Ansible validates the rest."""
        private = {name: name for name in self.internal}
        for options in (self.module_options, _options_of(module)):
            private.update(options.private_names())
        sealed = {private[name]: value for name, value in arguments.items() if name in private}
        return self.execute(module, {name: value for name, value in arguments.items() if name not in private}, sealed)

    def execute(self, module: str, arguments: dict[str, Any], sealed: dict[str, Any]) -> dict[str, Any]:
        # Without pipelining, Ansible writes a module's arguments to a file. Only its own default is overruled.
        connection = self._connection
        if connection.has_option("pipelining") and connection.get_option_and_origin("pipelining")[1] == "default":
            connection.set_option("pipelining", True)
        # Where there is a file all the same, its secrets are encrypted, and the key goes by the command line.
        key = "" if self._is_pipelining_enabled("new") else secrets.token_hex(32)
        if sealed:
            arguments = {**arguments, "sealed": seal(sealed, key)}
        return self._run_module(module, arguments, {KEY_VARIABLE: key} if key and sealed else {})

    def _run_module(self, module: str, arguments: dict[str, Any], variables: dict[str, str]) -> dict[str, Any]:
        environment = self._task.environment
        self._task.environment = [*(environment or ()), variables]
        try:
            result: dict[str, Any] = self._execute_module(
                f"binabik.brain.{module}", arguments, task_vars=self.task_vars
            )
        finally:
            self._task.environment = environment
        result.pop("invocation", None)
        return result

    def _fails_on_changes(self) -> bool:
        return bool(self.task_vars.get("ansible_check_mode")) and self.read(RunOptions).fail_on_changes

    def _show_report(self, name: str, result: dict[str, Any]) -> None:
        lines, versions = result.get("report", []), result.pop("report_versions", {})
        # Ansible prints the diff, which has each action, unless the task fails.
        if self._task.diff and not result.get("failed"):
            lines = without_actions(lines, versions, result.get("diff", {}).get("prepared", ""))
        if lines and not self._task.no_log:
            show(name, lines)

    def _fail_briefly(self, result: dict[str, Any]) -> None:
        """Ansible prints a failure's message, and then all of its result as JSON, with the message again.

        That is cut only where nothing reads the result.
        """
        if not playbooks_in_run() or _failure_is_handled(self._task) or self._task.no_log or "module_stdout" in result:
            return
        for warning in result.get("warnings", ()):
            Display().warning(warning if isinstance(warning, str) else warning.event.msg)
        brief = {"failed": True, "changed": bool(result.get("changed")), "msg": "see above"}
        raise AnsibleAction(str(result.get("msg", "")), result=brief)


class HostAction(ModuleAction):
    """For a module that works on a brain host. It validates the host's settings before it connects."""

    host: Host
    # An action turns it off for an emergency, which an older checkout must not hold up.
    guards_checkout = True
    _may_be_installed = True

    def read_arguments(self) -> None:
        super().read_arguments()
        self.host = parse_host({name: self.arguments.get(name) for name in HOST_SETTINGS})
        for section in self.module_options.sections:
            if section is not Host:
                read_options(section, self.arguments)

    def execute(self, module: str, arguments: dict[str, Any], sealed: dict[str, Any]) -> dict[str, Any]:
        self._used_interpreter = None
        with self.progress.following(self._connection, lambda: self._used_interpreter) as token:
            result = super().execute(module, arguments, {**sealed, "run": {**self._run_facts, "progress": token}})
        if result.get("failed") and result.get("rc") == _NO_INTERPRETER:
            reason = "Python is missing"
            return {"failed": True, "msg": f"this host is not prepared: {reason}", "lacks": {"host": [reason]}}
        return result

    def _run_module(self, module: str, arguments: dict[str, Any], variables: dict[str, str]) -> dict[str, Any]:
        """Try the host's installed copy first."""
        is_shipped = module not in _BEFORE_INSTALLATION and f"plugins/modules/{module}.py" in sources()
        checked = ArgumentSpecValidator(_options_of(module).argument_spec()).validate(arguments)
        # The module itself reports wrong arguments, in Ansible's usual way.
        if is_shipped and self._may_be_installed and not checked.error_messages:
            request = {
                "library": f"{self.host.shared}/brainctl/{self.host.prefix}/lib-{digest_of(sources())}",
                "user": self.host.user,
                "module": module,
                "params": checked.validated_parameters,
                "check_mode": self._task.check_mode,
                "reads_only": self._task.check_mode or module.endswith("_info"),
            }
            result = super()._run_module("brain_installed", {"request": request}, variables)
            if not result.get("not_installed"):
                return result
            self._may_be_installed = False
        return super()._run_module(module, arguments, variables)

    @cached_property
    def _run_facts(self) -> dict[str, Any]:
        """What the host is told about the run as a whole."""
        inventory, batch = self.task_vars.get("inventory_file"), self.task_vars.get("ansible_play_batch", ())
        return {
            "who": operator(),
            # Ansible makes this directory anew for each command.
            "id": hashlib.sha256(f"{socket.gethostname()}{constants.DEFAULT_LOCAL_TMP}".encode()).hexdigest()[:16],
            "checkout": describe_checkout(Path(inventory)) if inventory and self.guards_checkout else None,
            "allow_older": self.read(RunOptions).allow_older,
            "more_hosts": any(name not in batch for name in self.task_vars.get("ansible_play_hosts", ())[-1:]),
        }


def _options_of(module: str) -> Options:
    # A module that runs on the controller alone has no code, and reads the host's settings.
    return getattr(import_module(f"..modules.{module}", __package__), "OPTIONS", Options(Host))


def _failure_is_handled(task: Any) -> bool:
    """Whether a later task may read the result of this one after it has failed."""
    if task.ignore_errors or task.failed_when:
        return True
    block = task._parent if task.register else None
    while block and not (getattr(block, "rescue", None) or getattr(block, "always", None)):
        block = block._parent
    return bool(block)


def operator() -> str:
    """Who runs the playbook, as user@machine."""
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = str(os.getuid())  # An execution environment may run under an id that has no name.
    return f"{user}@{socket.gethostname()}"
