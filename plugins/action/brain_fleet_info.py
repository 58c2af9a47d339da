"""Put every host's status into one table and one document, on the controller."""

from __future__ import annotations

from typing import Any

from ..module_utils._ansible.options import Options, option
from ..module_utils._operations.status.fleet import fleet_status
from ..plugin_utils._action import ModuleAction
from ..plugin_utils._output import show
from ..plugin_utils._variables import plain

OPTIONS = Options(
    registered=option("str", "The name of the variable that holds each host's result.", required=True),
    table=option("bool", "Whether to print the table.", default=True),
)


class ActionModule(ModuleAction):
    _requires_connection = False

    def read_arguments(self) -> None:
        _, self.arguments = self.validate_argument_spec(OPTIONS.argument_spec())

    def work(self) -> dict[str, Any]:
        variables, registered = self.task_vars["hostvars"], self.arguments["registered"]
        hosts = self.task_vars["ansible_play_hosts_all"]
        fleet = fleet_status({str(host): plain(variables[host].get(registered, {})) for host in hosts})
        if self.arguments["table"]:
            show("Fleet", fleet.lines())
        return {"changed": False, **fleet.as_dict()}
