"""What status measured of the companion systems."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any

from ..._base.text import table
from ..._session.report import Report
from ..status.report import worst

NOT_MEASURED = "not measured"


@dataclass(frozen=True)
class Signal:
    name: str
    verdict: str
    detail: str
    fix: str = ""


@dataclass
class Health:
    system: str
    signals: list[Signal] = field(default_factory=list)

    @property
    def verdict(self) -> str:
        return worst(signal.verdict for signal in self.signals if signal.verdict != NOT_MEASURED)

    def as_dict(self) -> dict[str, Any]:
        signals = {s.name: {"verdict": s.verdict, "detail": s.detail, "fix": s.fix} for s in self.signals}
        return {"verdict": self.verdict, "signals": signals}

    def lines(self) -> list[str]:
        rows = table(("SIGNAL", "VERDICT", "MEASURED"), ((s.name, s.verdict, s.detail) for s in self.signals))
        fixes = [f"Fix {signal.name}: {signal.fix}." for signal in self.signals if signal.fix]
        return [f"{self.system} is {self.verdict}", *rows, *fixes]


@dataclass
class StatusReport(Report):
    systems: list[Health] = field(default_factory=list)
    as_json: bool = False

    def body(self) -> list[str]:
        if self.as_json:
            return json.dumps(self.as_dict()["status"], indent=2).splitlines()
        return [line for each in self.systems for line in (*each.lines(), "")]

    def as_dict(self) -> dict[str, Any]:
        return {"status": {each.system: each.as_dict() for each in self.systems}}
