"""The boundary between Ansible and the engine, for every module that works on a brain host."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .._base.errors import BrainError, Unprepared
from .._plan.request import Request
from .._settings.fields import names_of
from .._settings.host import Host
from .._settings.validate import parse_host
from .results import failed_if, failure
from .sealing import SEALED_OPTION, unseal

if TYPE_CHECKING:
    from ansible.module_utils.basic import AnsibleModule

    from .._session.report import Report
HOST_SETTINGS = names_of(Host)
# All raw: Ansible's own checks stop at the first fault, name no instance, and print the value.
HOST_OPTIONS: dict[str, dict[str, Any]] = {
    **{name: {"type": "raw", "no_log": "secret" in name} for name in HOST_SETTINGS},
    **SEALED_OPTION,
}


@dataclass(frozen=True)
class Call:
    host: Host
    request: Request
    # The module's own options, and the host's settings as they were given.
    params: Mapping[str, Any]


def run(module: AnsibleModule, command: str, work: Callable[[Call], Mapping[str, Any]]) -> None:
    """Validate the host's settings, do the work, and exit with its result or its error."""
    params = unseal(module.params)
    request = Request(check=module.check_mode, who=params.get("who", ""), command=command)
    try:
        result = dict(work(Call(parse_host({name: params[name] for name in HOST_SETTINGS}), request, params)))
    except Unprepared as error:
        result = {**failure(error), "lacks": {"host": error.reasons}}
    except BrainError as error:
        result = failure(error)
    for warning in result.pop("warnings", ()):
        module.warn(warning)
    (module.fail_json if result.pop("failed", False) else module.exit_json)(**result)


def result_of(report: Report) -> dict[str, Any]:
    """A report as a module's result. The action plugin prints `report`."""
    result = {**report.as_dict(), "changed": report.changed, "warnings": report.warnings, "report": report.lines()}
    if report.changed:
        result["diff"] = {"prepared": "\n".join(report.actions())}
    return {**result, **failed_if(report.errors)}
