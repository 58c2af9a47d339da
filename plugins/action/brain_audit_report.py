"""Put every host's audit into one file on the controller, and give the verdict."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._ansible.options import Options, option
from ..module_utils._operations.audit.report import document
from ..plugin_utils._variables import plain

OPTIONS = Options(
    path=option("path", "The file to write on the controller. It is replaced.", required=True),
    registered=option("str", "The name of the variable that holds each host's result.", required=True),
)


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        _, options = self.validate_argument_spec(OPTIONS.argument_spec())
        hosts, variables = (task_vars or {})["ansible_play_hosts_all"], (task_vars or {})["hostvars"]
        audit = document({str(host): plain(variables[host].get(options["registered"], {})) for host in hosts})
        path, count = Path(options["path"]).absolute(), audit["findings"]
        result = {"changed": False, "findings": count}
        if not self._task.check_mode:
            try:
                # It holds no secret, but it is a list of weak spots.
                with open(path, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                    print(json.dumps(audit, indent=2), file=file)
            except OSError as error:
                return {**result, "failed": True, "msg": f"cannot write {path}: {error.strerror}"}
        affected = ", ".join(host for host, report in audit["hosts"].items() if report["findings"])
        verdict = f"{count} finding{'' if count == 1 else 's'}, on {affected}." if count else "No findings."
        message = verdict if self._task.check_mode else f"{verdict} The report is in {path}."
        if not count:
            self._display.display(message)
        return {**result, "failed": count > 0, "msg": message}
