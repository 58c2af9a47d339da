"""The options of a status, as the module and its playbook take them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from . import values
from .fields import names_of, read_options, setting

ALIVE, DEGRADED, BROKEN = VERDICTS = ("alive", "degraded", "broken")


@dataclass(frozen=True)
class StatusOptions:
    status_timeout: float = setting(values.number(0.1, 120), "Seconds that each probe waits.", 3.0)
    status_format: str = setting(values.one_of("table", "json"), "What to print.", "table")
    status_fail_on: str = setting(values.one_of("never", BROKEN, DEGRADED), "The verdict that fails the task.", "never")

    def failures(self, verdicts: Mapping[str, str]) -> list[str]:
        """`verdicts` are by brain, or by companion system."""
        failing = VERDICTS[VERDICTS.index(self.status_fail_on) :] if self.status_fail_on in VERDICTS else ()
        return [f"{name} is {verdict}" for name, verdict in verdicts.items() if verdict in failing]


OPTIONS = names_of(StatusOptions)


def parse_options(raw: Mapping[str, Any]) -> StatusOptions:
    return read_options(StatusOptions, raw)
