"""The options of a status, as the module and its playbook take them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from . import values
from .fields import setting

ALIVE, DEGRADED, BROKEN = VERDICTS = ("alive", "degraded", "broken")


@dataclass(frozen=True)
class StatusOptions:
    """How a status is measured and shown."""

    PLAYBOOKS = ("status",)

    status_timeout: float = setting(values.number(0.1, 120), "Seconds that each probe waits.", 3.0)
    status_format: str = setting(values.one_of("table", "json"), "What to print.", "table")
    status_fail_on: str = setting(
        values.one_of("never", BROKEN, DEGRADED), "Fail a host with this verdict or a worse one.", "never"
    )

    def failures(self, verdicts: Mapping[str, str]) -> list[str]:
        """`verdicts` are by brain, or by companion system."""
        failing = VERDICTS[VERDICTS.index(self.status_fail_on) :] if self.status_fail_on in VERDICTS else ()
        return [f"{name} is {verdict}" for name, verdict in verdicts.items() if verdict in failing]


@dataclass(frozen=True)
class StatusFiles:
    """Where a status is saved."""

    PLAYBOOKS = ("status",)

    status_directory: str = setting(
        values.absolute_path, "An existing directory on the controller that gets <host>.json.", ""
    )


@dataclass(frozen=True)
class MetricsOptions:
    """Metrics for Prometheus."""

    PLAYBOOKS = ("site",)

    metrics_directory: str = setting(
        values.matching(r"(/.*)?", "an absolute path"),
        "node_exporter's textfile directory, which a timer then feeds. Empty removes the timer.",
        "",
    )
    metrics_interval: int = setting(values.integer(5, 300), "Seconds between two measurements.", 60)
