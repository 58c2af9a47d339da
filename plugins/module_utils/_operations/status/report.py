"""What a status says, as data and as text. Nothing in it is a secret."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from datetime import datetime, timezone
from typing import Any

from ..._base.text import name_some, table
from ..._session.missions import BUSY
from ..._session.report import Report
from ..._settings.status import ALIVE, VERDICTS

FORMAT = 1
THE_HOST = "this host"


def worst(verdicts: Iterable[str]) -> str:
    return max(verdicts, key=VERDICTS.index, default=ALIVE)


def now_in_iso() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")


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
    customer: str = ""
    # busy, idle or unknown, and for a busy brain since when, if that is known.
    mission: str = ""
    busy_since: str = ""
    # Who holds it, since when and why.
    held: str = ""
    # Where its robot has to post its spend and events. Empty if the robot can reach no address.
    callback: str = ""
    restarts: int = 0
    # The journal's word for how the latest deploy ended, and its time.
    last_deploy: str = ""
    last_deploy_time: str = ""
    last_backup: str = ""
    # When its identity's oldest key was issued, in seconds since the epoch.
    key_issued: float | None = None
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
class BackupStatus:
    """The backups of the brains, or of one companion system. A time is empty for what has never happened."""

    last_backup: str
    last_proof: str
    # Why the latest backup to the repository, or the latest proof, failed.
    backup_failure: str
    proof_failure: str


@dataclass
class DiskStatus:
    path: str
    free: int
    size: int


@dataclass
class HostStatus(Report):
    brains: list[BrainStatus] = field(default_factory=list)
    memory: BrainStatus | None = None
    # About the host itself.
    findings: list[Finding] = field(default_factory=list)
    has_repository: bool = False
    backups: dict[str, BackupStatus] = field(default_factory=dict)
    disks: list[DiskStatus] = field(default_factory=list)
    # When each generated secret was last replaced, in seconds since the epoch, where the host knows.
    secrets_issued: dict[str, float] = field(default_factory=dict)
    time: str = field(default_factory=now_in_iso)
    # Whether `lines` gives the JSON document in place of the tables.
    as_json: bool = False

    @property
    def containers(self) -> list[BrainStatus]:
        return [*self.brains, *filter(None, [self.memory])]

    @property
    def verdict(self) -> str:
        return worst(self.verdicts.values())

    @property
    def verdicts(self) -> dict[str, str]:
        own = worst(finding.verdict for finding in self.findings)
        return {**{row.name: row.verdict for row in self.containers}, THE_HOST: own}

    def document(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "time": self.time,
            "verdict": self.verdict,
            "brains": {brain.name: brain.as_dict() for brain in self.brains},
            "memory": self.memory and self.memory.as_dict(),
            "findings": [asdict(finding) for finding in self.findings],
            "has_repository": self.has_repository,
            "backups": {system: asdict(each) for system, each in self.backups.items()},
            "disks": [asdict(disk) for disk in self.disks],
            "notes": self.notes,
        }

    def as_dict(self) -> dict[str, Any]:
        return {"status": self.document()}

    def lines(self) -> list[str]:
        return json.dumps(self.document(), indent=2).splitlines() if self.as_json else super().lines()

    def body(self) -> list[str]:
        rows = self.containers
        sections = [_verdicts(rows), _details(self.brains)] if rows else [[] if self.errors else ["No brains."]]
        sections += _findings({THE_HOST: self.findings, **{row.name: row.findings for row in rows}})
        for row in rows:
            if row.log:
                sections.append([f"Last log lines of {row.name}:", *(f"  | {line}" for line in row.log)])
        sections.append([*_missions(rows), *_staleness(rows)])
        lines = [line for section in sections if section for line in ("", *section)][1:]
        return [*lines, ""] if self.notes else lines


def _verdicts(rows: list[BrainStatus]) -> list[str]:
    stale = {None: "unknown", True: "yes", False: "no"}
    return table(
        ("BRAIN", "VERDICT", "CONTAINER", "READY", "ROBOT", "MEMORY", "STALE", "URL"),
        (
            (
                *(row.name, row.verdict, row.container, row.ready, row.robot, row.memory),
                *(stale[None if row.stale is None else bool(row.stale)], row.url),
            )
            for row in rows
        ),
    )


def _details(brains: list[BrainStatus]) -> list[str]:
    cells = []
    lacking: dict[str, list[str]] = defaultdict(list)
    for brain in (brain for brain in brains if brain.credentials):
        parts = brain.credentials.split(" | ")
        # The list of absent keys is long, and much the same for all.
        absent = [part for part in parts if part.startswith("absent")]
        cells.append((brain.name, brain.last_stop, _commits(brain), " | ".join(p for p in parts if p not in absent)))
        for part in absent:
            lacking[part].append(brain.name)
    shared = [f"{name_some(names)}: {part}" for part, names in lacking.items()]
    return [*table(("BRAIN", "LAST STOP", "SOURCE", "CREDENTIALS"), cells), *shared] if cells else []


def _commits(row: BrainStatus) -> str:
    listed = " ".join(f"{repository}@{commit}" for repository, commit in row.commits.items())
    return re.sub(r"(@[0-9a-f]{8})[0-9a-f]{32,}", r"\1", listed)


def _findings(by_name: dict[str, list[Finding]]) -> list[list[str]]:
    sharing: dict[Finding, list[str]] = defaultdict(list)
    for name, findings in by_name.items():
        for finding in findings:
            sharing[finding].append(name)
    return [
        [
            f"{'Note: ' * (finding.verdict == ALIVE)}{name_some(names)}: {finding.problem}.",
            f"  Likely cause: {finding.cause}.",
            f"  Fix: {finding.fix.replace('<name>', ','.join(names))}.",
        ]
        for finding, names in sorted(sharing.items(), key=lambda item: -VERDICTS.index(item[0].verdict))
    ]


def _missions(rows: list[BrainStatus]) -> list[str]:
    lines = [
        f"{row.name}: busy with a mission" + (row.busy_since and f" since {row.busy_since}")
        for row in rows
        if row.mission == BUSY
    ]
    holds: dict[str, list[str]] = defaultdict(list)
    for row in rows:
        if row.held:
            holds[row.held].append(row.name)
    return lines + [f"{name_some(names)}: {hold}" for hold, names in holds.items()]


def _staleness(rows: list[BrainStatus]) -> list[str]:
    sharing: dict[str, list[str]] = defaultdict(list)
    for row in rows:
        if row.stale:
            sharing[name_some(row.stale)].append(row.name)
    return [f"Stale: {name_some(names)}: {causes}" for causes, names in sharing.items()]
