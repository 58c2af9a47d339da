"""The controller's half of brain_rekey: it knows which robots are in the inventory, and gives the verdict."""

from __future__ import annotations

import secrets
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..module_utils._ansible.sealing import unmask_reply
from ..module_utils._base.errors import BrainError, Fault, Refused
from ..module_utils._base.redact import one_line
from ..module_utils._settings.fields import read_options, settings_of
from ..module_utils._settings.rotation import RobotOptions
from ..plugin_utils._action import HostAction
from ..plugin_utils._variables import plain

_GROUP = "brain_robots"
_NEXT = (
    "Robots stay listed until they are done. For those in the group brain_robots, rotate with brain_rotate=robots; "
    "add brain_rotate_robots_done=ID for one that was done by hand."
)


class ActionModule(HostAction):
    internal = ("pad",)

    def work(self) -> dict[str, Any]:
        steps = {"rotate": self._rotate, "hand_over": self._hand_over, "finish": self._finish}
        # The module refuses any other step.
        return steps.get(str(self.arguments.get("step", "rotate")), super().work)()

    def _hand_over(self) -> dict[str, Any]:
        if not self._task.no_log:
            raise BrainError("step hand_over returns secrets, so its task must have no_log: true")
        pad = secrets.token_hex(32)
        result = self.call(self.module, {**self.arguments, "pad": pad})
        return (
            result if result.get("failed") else {**result, "robot_secrets": unmask_reply(result["robot_secrets"], pad)}
        )

    def _rotate(self) -> dict[str, Any]:
        hosts = self._robot_hosts()
        result = super().work()
        if not result.get("failed"):
            result["to_visit"] = [{"id": one, "host": hosts[one]} for one in result.pop("ready") if one in hosts]
        return result

    def _finish(self) -> dict[str, Any]:
        rotation, visits = self.arguments.get("rotation", {}), self.arguments.get("visits", [])
        brief = [{"id": one["item"]["id"], "receipts": one.get("receipts"), "missed": _missed(one)} for one in visits]
        arguments = {**self.arguments, "rotation": {"errors": rotation.get("errors")}, "visits": brief}
        result = self.call(self.module, arguments)
        if result.get("failed"):
            return result
        visited = rotation.get("to_visit", ()) if self._task.check_mode else ()
        planned = [one["id"] for one in visited if self.task_vars["hostvars"][one["host"]].get("robot_relaunch")]
        done = {*result["done"], *planned}
        result["to_do"] = {
            robot_id: task for robot_id, task in rotation.get("to_do", {}).items() if robot_id not in done
        }
        result["report"] = [
            *(f"robot {one['id']}: update its env file" for one in visited),
            *(f"robot {robot_id}: relaunch its stack" for robot_id in planned),
            *(one_line(f"robot {visit['item']['id']}: {line}") for visit in visits for line in _lines_of(visit)),
            *(f"robot {robot_id} is done" for robot_id in result["done"]),
            *result["to_do"].values(),
            *([_NEXT] if result["to_do"] else []),
        ]
        missed = [f"robot {visit['item']['id']}: {visit.get('msg')}" for visit in visits if _missed(visit)]
        if problems := [*rotation.get("errors", ()), *rotation.get("to_edit", ()), *map(one_line, missed)]:
            result.update(
                failed=True, msg="\n".join(["The rotation is not complete.", *(f"- {one}" for one in problems)])
            )
        return result

    def _robot_hosts(self) -> dict[str, str]:
        """The inventory name of each robot, by robot id."""
        hosts: dict[str, str] = {}
        faults = []
        for name in self.task_vars["groups"].get(_GROUP, ()):
            variables = self.task_vars["hostvars"][name]
            robot_id = str(variables.get("robot_id") or name.partition(".")[0])
            if hosts.setdefault(robot_id, name) != name:
                faults.append(Fault(name, "robot_id", f"{robot_id} is also the id of {hosts[robot_id]}"))
            given = {each.name: plain(variables.get(each.variable)) for each in settings_of(RobotOptions)}
            try:
                read_options(RobotOptions, {**given, "id": robot_id})
            except Refused as refusal:
                faults += [replace(fault, subject=name) for fault in refusal.faults]
        if faults:
            raise Refused(faults)
        return hosts


def _missed(visit: dict[str, Any]) -> bool:
    return bool(visit.get("failed") or visit.get("unreachable"))


def _lines_of(visit: dict[str, Any]) -> Iterator[str]:
    yield from visit.get("actions", ())
    yield from visit.get("notes", ())
