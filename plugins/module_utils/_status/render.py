"""A status as text: the verdicts, the details, and then each finding once with the brains that have it."""

from __future__ import annotations

import re
from collections import defaultdict

from .._redact import one_line
from .._table import table
from .._wording import name_some
from .model import ALIVE, VERDICTS, BrainStatus, Finding, HostStatus


def render(status: HostStatus) -> list[str]:
    rows = status.rows
    sections = [_verdicts(rows), _details(status.brains), *_findings(rows)] if rows else [["No brains."]]
    sections += [[f"Last log lines of {row.name}:", *(f"  | {line}" for line in row.log)] for row in rows if row.log]
    sections.append(_staleness(rows) + [f"Note: {note}" for note in status.notes])
    return [one_line(line) for section in sections if section for line in ("", *section)][1:]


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


def _findings(rows: list[BrainStatus]) -> list[list[str]]:
    sharing: dict[Finding, list[str]] = defaultdict(list)
    for row in rows:
        for finding in row.findings:
            sharing[finding].append(row.name)
    return [
        [
            f"{'Note: ' * (finding.verdict == ALIVE)}{name_some(names)}: {finding.problem}.",
            f"  Likely cause: {finding.cause}.",
            f"  Fix: {finding.fix.replace('<name>', ','.join(names))}.",
        ]
        for finding, names in sorted(sharing.items(), key=lambda item: -VERDICTS.index(item[0].verdict))
    ]


def _staleness(rows: list[BrainStatus]) -> list[str]:
    sharing: dict[str, list[str]] = defaultdict(list)
    for row in rows:
        if row.stale:
            sharing[name_some(row.stale)].append(row.name)
    return [f"Stale: {name_some(names)}: {causes}" for causes, names in sharing.items()]
