"""What an audit finds. Nothing here holds a secret, so all of it may be shown and saved."""

from __future__ import annotations

from dataclasses import dataclass, field

from .._identity.store import Probe


@dataclass(frozen=True)
class Finding:
    # An instance's name, or nothing for the host as a whole.
    subject: str
    # A fixed word, for programs that read the report.
    check: str
    text: str


@dataclass(frozen=True)
class Key:
    id: str
    age_days: int
    # in use, old, unknown, disabled, or robot's
    state: str


@dataclass
class Entry:
    """One identity."""

    instance: str
    kind: str
    store: str
    project: str
    account: str
    keys: list[Key] = field(default_factory=list)
    proofs: list[Probe] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    # What could not be tried, and is no fault.
    notes: list[str] = field(default_factory=list)

    def flag(self, check: str, text: str) -> None:
        self.findings.append(Finding(self.instance, check, text))
