"""The statuses of all hosts as one document and one table."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..._base.clock import DAY, epoch, is_time_stamp
from ..._base.text import table
from ..._session.report import Report
from ..._settings.status import BROKEN
from .report import FORMAT, now_in_iso, worst

UNREACHABLE = "unreachable"


@dataclass
class FleetStatus(Report):
    # By host, in order: its status document.
    hosts: dict[str, Mapping[str, Any]] = field(default_factory=dict)

    def as_dict(self) -> dict[str, Any]:
        verdict = worst(BROKEN if each["verdict"] == UNREACHABLE else each["verdict"] for each in self.hosts.values())
        return {"fleet": {"format": FORMAT, "verdict": verdict, "hosts": self.hosts}}

    def body(self) -> list[str]:
        rows = [(host, *row) for host, document in self.hosts.items() for row in _rows(document)]
        silent = [f"{host} gave no status: {each['error']}" for host, each in self.hosts.items() if "error" in each]
        return [*table(("HOST", "BRAIN", "CUSTOMER", "IMAGE", "VERDICT", "BUSY", "BACKUP AGE"), rows), *silent]


def fleet_status(results: Mapping[str, Mapping[str, Any]]) -> FleetStatus:
    """`results` are what the module `brain_host_info` returned, by host."""
    return FleetStatus(hosts={host: _document(results[host]) for host in sorted(results)})


def _document(result: Mapping[str, Any]) -> Mapping[str, Any]:
    if "status" in result:
        return dict(result["status"])
    verdict = UNREACHABLE if result.get("unreachable") else BROKEN
    error = " ".join(str(result.get("msg") or "no result").split())
    return {"format": FORMAT, "time": now_in_iso(), "verdict": verdict, "error": error}


def _rows(document: Mapping[str, Any]) -> Iterator[tuple[str, ...]]:
    brains = [*(row for _, row in sorted(document.get("brains", {}).items())), *filter(None, [document.get("memory")])]
    for row in brains:
        busy = {"busy": "yes", "idle": "no"}.get(row["mission"], row["mission"])
        busy += f", for {_age(row['busy_since'])}" if row["busy_since"] else ""
        backup = _age(row["last_backup"]) if row["last_backup"] else "never"
        yield (
            row["name"],
            row["customer"],
            row["image"],
            row["verdict"],
            ", ".join(filter(None, [busy, row["held"] and "held"])),
            backup,
        )
    if findings := document.get("findings"):
        codes = ", ".join(dict.fromkeys(each["code"] for each in findings))
        yield "", "", "", f"{worst(each['verdict'] for each in findings)} ({codes})", "", ""
    elif not brains:
        yield "", "", "", document["verdict"], "", ""


def _age(stamp: str) -> str:
    seconds = max(time.time() - epoch(stamp), 0) if is_time_stamp(stamp) else 0
    if seconds >= 2 * DAY:
        return f"{seconds // DAY:.0f} d"
    return f"{seconds // 3600:.0f} h" if seconds >= 7200 else f"{seconds // 60:.0f} min"
