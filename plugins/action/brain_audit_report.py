"""Put every host's audit into one file on the controller, and give the verdict."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from itertools import count as count_up
from pathlib import Path
from typing import Any

from ..module_utils._ansible.options import Options, option
from ..module_utils._ansible.results import result_of
from ..module_utils._base.clock import now_for_names
from ..module_utils._base.errors import BrainError
from ..module_utils._operations.audit.report import document
from ..module_utils._session.report import Report
from ..plugin_utils._action import ModuleAction, operator
from ..plugin_utils._variables import plain
from ..plugin_utils.brainctl.bundle import version

OPTIONS = Options(
    path=option("path", "The latest report, on the controller. Each run also gets a file beside it.", required=True),
    registered=option("str", "The name of the variable that holds each host's result.", required=True),
)


class ActionModule(ModuleAction):
    _requires_connection = False

    def read_arguments(self) -> None:
        _, self.arguments = self.validate_argument_spec(OPTIONS.argument_spec())

    def work(self) -> dict[str, Any]:
        hosts, variables = self.task_vars["ansible_play_hosts_all"], self.task_vars["hostvars"]
        results = {str(host): plain(variables[host].get(self.arguments["registered"], {})) for host in hosts}
        audit = document(results, **signature())
        latest, count = Path(self.arguments["path"]).absolute(), audit["findings"]
        stamp = now_for_names()
        names = (latest.with_stem(f"{latest.stem}-{stamp}{f'-{number}' if number else ''}") for number in count_up())
        path = next(name for name in names if not name.exists())
        affected = ", ".join(host for host, report in audit["hosts"].items() if report["findings"])
        message = f"{count} finding{'' if count == 1 else 's'}, on {affected}." if count else "No findings."
        if not self._task.check_mode:
            write_record(path, audit)
            write_record(latest, audit)
            message += f" The report is in {path}."
        report = Report(errors=[message]) if count else Report(notes=[message])
        return result_of(report, findings=count, path=str(path), msg=message)


def signature() -> dict[str, str]:
    """Who ran this, and with which release."""
    return {"operator": operator(), "version": version()}


def write_record(path: Path, record: Mapping[str, Any]) -> None:
    """Write a report or a receipt. It holds no secret, but it says much about the hosts, so it is private."""
    try:
        with open(path, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            print(json.dumps(record, indent=2), file=file)
    except OSError as error:
        raise BrainError(f"cannot write {path}: {error.strerror}") from error
