"""What a status says. Nothing in it is a secret."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from datetime import datetime, timezone
from typing import Any

ALIVE, DEGRADED, BROKEN = VERDICTS = ("alive", "degraded", "broken")
FORMAT = 1


def worst(verdicts: Iterable[str]) -> str:
    return max(verdicts, key=VERDICTS.index, default=ALIVE)


def unreadable(why: object) -> str:
    return f"unreadable: {why}"


@dataclass(frozen=True)
class Finding:
    code: str
    # The verdict that it leads to. `alive` is for what is only worth knowing.
    verdict: str
    problem: str
    cause: str
    fix: str


@dataclass
class BrainStatus:
    """One brain, or memory. A field that does not apply is empty, and one whose probe failed starts "unreadable"."""

    name: str
    container: str
    ready: str = ""
    robot: str = ""
    memory: str = ""
    url: str = ""
    robot_id: str = ""
    image: str = ""
    commits: dict[str, str] = field(default_factory=dict)
    # What a new container would get that this one lacks. None where the settings are unknown or have a fault.
    stale: list[str] | None = None
    credentials: str = ""
    last_stop: str = ""
    # By server: whether the brain says that it is attached, and what it answered just now.
    servers: dict[str, dict[str, Any]] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    # The last log lines, of a broken one only.
    log: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> str:
        return worst(finding.verdict for finding in self.findings)

    def as_dict(self) -> dict[str, Any]:
        return {"verdict": self.verdict, **asdict(self)}


@dataclass
class HostStatus:
    brains: list[BrainStatus]
    memory: BrainStatus | None = None
    notes: list[str] = field(default_factory=list)
    time: str = field(default_factory=lambda: datetime.now(timezone.utc).isoformat(timespec="seconds"))

    @property
    def rows(self) -> list[BrainStatus]:
        return [*self.brains, *filter(None, [self.memory])]

    @property
    def verdict(self) -> str:
        return worst(row.verdict for row in self.rows)

    def as_dict(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "time": self.time,
            "verdict": self.verdict,
            "brains": {brain.name: brain.as_dict() for brain in self.brains},
            "memory": self.memory and self.memory.as_dict(),
            "notes": self.notes,
        }
