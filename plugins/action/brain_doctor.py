"""Examine one host through the module, and its secret stores from here, where the operator's token stays."""

from __future__ import annotations

from functools import partial
from typing import Any

from ..module_utils._ansible.results import result_of
from ..module_utils._operations.doctor.report import Check, DoctorReport
from ..module_utils._operations.doctor.secret_stores import store_checks
from ..plugin_utils._action import HostAction
from ..plugin_utils._credentials import operator_auth_of
from ..plugin_utils._worker import in_fresh_process


class ActionModule(HostAction):
    def work(self) -> dict[str, Any]:
        operator_auth, result = operator_auth_of(self), super().work()
        if "checks" not in result:
            return result
        try_stores = partial(store_checks, self.host, operator_auth)
        report = DoctorReport()
        report.add(Check(**check) for check in result["checks"])
        report.add(in_fresh_process(try_stores) if operator_auth else try_stores())
        return {**result, **result_of(report)}
