"""Turn a report or an error into a module's result."""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from .._base.errors import BrainError, Refused, Unprepared

if TYPE_CHECKING:
    from ansible.module_utils.basic import AnsibleModule

    from .._session.report import Report


def result_of(report: Report, **more: Any) -> dict[str, Any]:
    """`more` are further return values. The action plugin prints the lines under the key `report`."""
    result = {**report.as_dict(), "changed": report.changed, "warnings": report.warnings, "report": report.lines()}
    if report.changed and (actions := report.actions()):
        result["diff"] = {"prepared": "\n".join(actions) + "\n"}
        result["report_versions"] = {"whole": report.lines(), "without_actions": _lines_without_actions(report)}
    if report.errors:
        result.update(failed=True, msg="\n".join(report.errors))
    return {**result, **more}


def _lines_without_actions(report: Report) -> list[str]:
    rest = copy(report)
    rest.changes = {}
    rest.rows = [replace(row, causes=[]) if row.changed else row for row in report.rows]
    return rest.lines()


def failure(error: BrainError) -> dict[str, Any]:
    result: dict[str, Any] = {"failed": True, "msg": str(error)}
    if isinstance(error, Refused):
        result["faults"] = [str(fault) for fault in error.faults]
    if isinstance(error, Unprepared):
        result["lacks"] = {"host": error.reasons}
    return result


def exit_with(module: AnsibleModule, result: dict[str, Any]) -> None:
    for warning in result.pop("warnings", ()):
        module.warn(warning)
    (module.fail_json if result.pop("failed", False) else module.exit_json)(**result)
