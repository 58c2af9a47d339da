"""What `doctor` found out about each assumption."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ..._base.text import table
from ..._session.report import Report

CONFIRMED, WRONG, NOT_TRIED = "confirmed", "wrong", "not tried"


@dataclass(frozen=True)
class Check:
    # An image, a brain, a secret store, or "host".
    subject: str
    assumption: str
    verdict: str
    # For a wrong one, the fix. For one that was not tried, why.
    detail: str = ""


@dataclass
class DoctorReport(Report):
    checks: list[Check] = field(default_factory=list)

    def add(self, checks: Iterable[Check]) -> None:
        self.checks += checks
        wrong = [f"{check.subject}: {check.assumption}" for check in self.checks if check.verdict == WRONG]
        self.errors = [f"Found to be wrong: {'; '.join(wrong)}"] if wrong else []

    def body(self) -> list[str]:
        rows = ((check.subject, check.assumption, check.verdict, check.detail) for check in self.checks)
        counts = Counter(check.verdict for check in self.checks)
        summary = ", ".join(f"{counts[verdict]} {verdict}" for verdict in (CONFIRMED, WRONG, NOT_TRIED))
        return [*table(("SUBJECT", "ASSUMPTION", "RESULT", "DETAIL"), rows), "", summary]

    def as_dict(self) -> dict[str, Any]:
        return {"checks": [vars(check) for check in self.checks]}
