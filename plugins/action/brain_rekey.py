"""The controller's half of brain_rekey: it knows which robots are in the inventory, and gives the verdict."""

from __future__ import annotations

import secrets
import time
from dataclasses import replace
from typing import Any

from ..module_utils._ansible.results import result_of
from ..module_utils._ansible.sealing import unmask_reply
from ..module_utils._base.errors import BrainError, Fault, Refused
from ..module_utils._base.redact import one_line
from ..module_utils._session.report import Report
from ..module_utils._settings.fields import read_options, settings_of
from ..module_utils._settings.rotation import RobotOptions, RotationOptions
from ..plugin_utils._action import HostAction
from ..plugin_utils._credentials import inventory_hosts, robot_ids_of
from ..plugin_utils._variables import plain

_GROUP = "brain_robots"
_NEXT = (
    "Robots stay listed until they are done. For those in the group brain_robots, run site again; for one that "
    "was done by hand, rotate -e brain_rotate=robots -e brain_rotate_robots_done=ID."
)


class ActionModule(HostAction):
    internal = ("pad",)

    def work(self) -> dict[str, Any]:
        # An emergency uses the settings that the host has stored, so an older checkout does no harm.
        self.guards_checkout = not self.read(RotationOptions).is_emergency
        steps = {"rotate": self._rotate, "hand_over": self._hand_over, "finish": self._finish}
        # The module refuses any other step.
        return steps.get(str(self.arguments.get("step", "rotate")), super().work)()

    def _hand_over(self) -> dict[str, Any]:
        if not self._task.no_log:
            raise BrainError("step hand_over returns secrets, so its task must have no_log: true")
        pad = secrets.token_hex(32)
        rotation = self.arguments["rotation"]
        # All the robots of one run share one wait for missions to end.
        limits = {"seconds_left": max(0, rotation["wait_until"] - time.time()), "on_other_hosts": rotation["elsewhere"]}
        result = self.call(self.module, {**self.arguments, "pad": pad, "rotation": limits})
        if not result.get("failed"):
            result["robot_secrets"] = unmask_reply(result["robot_secrets"], pad)
        return result

    def _rotate(self) -> dict[str, Any]:
        hosts, is_site = self._robot_hosts(), not self.arguments.get("kinds")
        result = super().work()
        if is_site and self._task.check_mode and result.get("lacks"):
            result = {"ready": [], "to_do": {}}
        if result.get("failed"):
            return result
        to_visit = [{"id": one, "host": hosts[one]} for one in result.pop("ready") if one in hosts]
        others = inventory_hosts(self.task_vars) if is_site and to_visit else {}
        others.pop(self.task_vars["inventory_hostname"], None)
        if is_site:
            # The deploy has listed the others.
            result["to_do"] = {robot_id: task for robot_id, task in result["to_do"].items() if robot_id in hosts}
        elsewhere, wait_until = sorted(robot_ids_of(others.values())), time.time() + self.host.wait_idle
        return {**result, "to_visit": to_visit, "elsewhere": elsewhere, "wait_until": wait_until}

    def _finish(self) -> dict[str, Any]:
        rotation, visits = self.arguments["rotation"], self.arguments.get("visits", [])
        report = Report(errors=[*rotation.get("errors", ()), *rotation.get("to_edit", ())])
        for visit in visits:
            self._add_visit(report, visit)
        unfinished = rotation.get("errors") or rotation.get("deferred") or any(map(_was_missed, visits))
        brief = [{"id": one["id"], "receipts": one.get("receipts", []), "has": one.get("has", {})} for one in visits]
        is_complete = bool(self.arguments.get("kinds")) and not unfinished
        result = self.call(self.module, {**self.arguments, "rotation": {"is_complete": is_complete}, "visits": brief})
        if result.get("failed"):
            return result
        done = list(result["done"])
        predicted = (one for one in rotation["to_visit"] if one["id"] in rotation["to_do"] and self._task.check_mode)
        for robot in predicted:
            report.add_change(f"robot {robot['id']}: update its env file")
            if self.task_vars["hostvars"][robot["host"]].get("robot_relaunch"):
                report.add_change(f"robot {robot['id']}: relaunch its stack, if the file changes")
                done.append(robot["id"])
        report.changes.update({f"robot {robot_id} is done": [] for robot_id in result["done"]})
        to_do = {robot_id: task for robot_id, task in rotation["to_do"].items() if robot_id not in done}
        report.notes += [*to_do.values(), *([_NEXT] if to_do else [])]
        if report.errors and self.arguments.get("kinds"):
            report.errors = ["The rotation is not complete.", *(f"- {one_line(error)}" for error in report.errors)]
        return result_of(report, done=result["done"], to_do=to_do)

    def _add_visit(self, report: Report, visit: dict[str, Any]) -> None:
        """For `site`, a robot that is switched off, or that people relaunch themselves, is routine."""
        robot = f"robot {visit['id']}"
        report.changes.update({f"{robot}: {action}": [] for action in visit.get("actions", ())})
        report.notes += [f"{robot}: {note}" for note in visit.get("notes", ())]
        if not _was_missed(visit):
            return
        is_manual = "actions" in visit and not self.task_vars["hostvars"][visit["host"]].get("robot_relaunch")
        is_routine = not self.arguments.get("kinds") and (visit.get("unreachable") or is_manual)
        if visit.get("waiting"):
            problem, fails = f"was not relaunched, since {visit['waiting']}; run this again later", bool(self.host.only)
        else:
            problem, fails = str(visit.get("msg")), not is_routine
        (report.errors if fails else report.warnings).append(f"{robot}: {problem}")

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


def _was_missed(visit: dict[str, Any]) -> bool:
    """Only a failure has a message."""
    return bool(visit.get("msg") or visit.get("waiting"))
