"""The options of a status, as the module and its playbook take them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .._deploy.probe import TIMEOUT
from .._errors import Fault, Refused
from .._settings import values
from .._settings.fields import read_settings, setting
from .model import BROKEN, DEGRADED, VERDICTS, HostStatus


@dataclass(frozen=True)
class Options:
    status_timeout: float = setting(values.number(0.1, 120), "Seconds that each probe waits.", TIMEOUT)
    status_format: str = setting(values.one_of("table", "json"), "What to print.", "table")
    status_fail_on: str = setting(values.one_of("never", BROKEN, DEGRADED), "The verdict that fails the task.", "never")

    def failures(self, status: HostStatus) -> list[str]:
        failing = VERDICTS[VERDICTS.index(self.status_fail_on) :] if self.status_fail_on in VERDICTS else ()
        return [f"{row.name} is {row.verdict}" for row in status.rows if row.verdict in failing]


OPTIONS = tuple(Options.__dataclass_fields__)


def parse_options(raw: Mapping[str, Any]) -> Options:
    found, problems = read_settings(Options, {name: raw.get(name) for name in OPTIONS})
    if problems:
        raise Refused(Fault("", f"brain_{key}", problem) for key, problem in problems)
    return Options(**found)
