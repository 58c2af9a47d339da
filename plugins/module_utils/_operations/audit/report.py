"""What an audit finds, as a table for people and as JSON for programs. Nothing here holds a secret."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from ..._base.clock import now
from ..._base.text import name_some, table
from ..._secret_backends.interface import Probe
from ..._session.report import Report
from ..._settings.identity import Identity

FORMAT = 1
_ACTIONS = ("read own", "read other", "list", "write")
_HEADER = ("INSTANCE", "STORE", "ACCOUNT", "KEYS", "OLDEST", *map(str.upper, _ACTIONS), "FINDINGS")


@dataclass(frozen=True)
class AuditFinding:
    # An instance's name, or nothing for the host as a whole.
    subject: str
    # A fixed word, for programs that read the report.
    check: str
    text: str


@dataclass(frozen=True)
class Check:
    """One thing that the audit looked at, whether or not it was wrong."""

    subject: str
    check: str
    what: str
    # passed, failed or not tried
    result: str


@dataclass(frozen=True)
class Key:
    id: str
    age_days: int
    # in use, old, unknown, disabled, or robot's
    state: str


@dataclass
class AuditedIdentity:
    """One identity."""

    instance: str
    kind: str
    store: str
    project: str
    account: str
    keys: list[Key] = field(default_factory=list)
    proofs: list[Probe] = field(default_factory=list)
    findings: list[AuditFinding] = field(default_factory=list)
    # What could not be tried, and is no fault.
    notes: list[str] = field(default_factory=list)

    # By the word of each check that was made: what it takes to pass.
    checked: dict[str, str] = field(default_factory=dict)

    def checks(self) -> list[Check]:
        failed = {finding.check for finding in self.findings}
        return [
            Check(self.instance, word, f"{self.account}: {what}", "failed" if word in failed else "passed")
            for word, what in self.checked.items()
        ] or [Check(self.instance, "account", f"{self.account} is as it should be", "not tried")]

    def flag(self, check: str, text: str) -> None:
        self.findings.append(AuditFinding(self.instance, check, text))


@dataclass
class AuditReport(Report):
    entries: list[AuditedIdentity] = field(default_factory=list)
    # Those made on the host. Each entry has its own besides.
    findings: list[AuditFinding] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    # By customer, its brains.
    customers: dict[str, list[str]] = field(default_factory=dict)
    # The identities that the host's records give for brains that are gone.
    removed: list[Identity] = field(default_factory=list)

    def add_check(self, subject: str, check: str, what: str, problems: Iterable[str]) -> None:
        found = [AuditFinding(subject, check, problem) for problem in problems]
        self.checks.append(Check(subject, check, what, "failed" if found else "passed"))
        self.findings += found

    def add_untried(
        self, subject: str, check: str, what: str, reason: str, problems: Sequence[str], *, is_finding: bool
    ) -> None:
        """`problems` are what was found without trying."""
        self.checks.append(Check(subject, check, what, "failed" if problems else "not tried"))
        self.findings += [AuditFinding(subject, check, problem) for problem in problems]
        if is_finding:
            self.findings.append(AuditFinding(subject, "unchecked", f"the {check} check was not made: {reason}"))
        else:
            self.notes.append(f"{subject or 'host'}: the {check} check was not made: {reason}.")

    def all_checks(self) -> list[Check]:
        checks = [*self.checks, *(one for entry in self.entries for one in entry.checks())]
        return sorted(checks, key=lambda one: (one.subject, one.check))

    def all_findings(self) -> list[AuditFinding]:
        found = [*self.findings, *(one for entry in self.entries for one in entry.findings)]
        return sorted(found, key=lambda one: one.subject)

    def body(self) -> list[str]:
        on_host = [one.subject for one in self.findings]
        rows = [_row(entry, on_host.count(entry.instance) if entry.kind == "brain" else 0) for entry in self.entries]
        return [
            *(table(_HEADER, rows) if rows else ["No brain here has an identity."]),
            self._summary(),
            *(f"FINDING {one.subject or 'host'}: {one.text}" for one in self.all_findings()),
            *(f"note {entry.instance}: {note}" for entry in self.entries for note in entry.notes),
        ]

    def _summary(self) -> str:
        results = Counter(check.result for check in self.all_checks())
        counts = ", ".join(f"{results[result]} {result}" for result in ("passed", "failed", "not tried"))
        return f"Checks: {counts}. Customers: {name_some(sorted(self.customers)) or 'none'}."

    def as_dict(self) -> dict[str, Any]:
        identities = [
            {key: value for key, value in asdict(one).items() if key not in ("findings", "checked")}
            for one in self.entries
        ]
        return {
            "customers": self.customers,
            "checks": list(map(asdict, self.all_checks())),
            "identities": identities,
            "findings": list(map(asdict, self.all_findings())),
            "notes": self.notes,
        }


def document(reports: Mapping[str, Mapping[str, Any]], operator: str = "", version: str = "") -> dict[str, Any]:
    """`reports` has each host's task result. A host that gave no report gets a finding, so that it cannot pass."""
    hosts = {}
    for host, result in reports.items():
        reason = f"the host was not audited: {result.get('msg') or 'it gave no report'}"
        findings = result.get("findings", [asdict(AuditFinding("", "unchecked", reason))])
        hosts[host] = {
            "customers": result.get("customers", {}),
            "checks": result.get("checks", []),
            "identities": result.get("identities", []),
            "findings": findings,
        }
    total = sum(len(report["findings"]) for report in hosts.values())
    return {
        "format": FORMAT,
        "when": now(),
        "operator": operator,
        "version": version,
        "findings": total,
        "hosts": hosts,
    }


def _row(entry: AuditedIdentity, more_findings: int) -> list[object]:
    ages = [key.age_days for key in entry.keys if key.state != "disabled"]
    oldest = f"{max(ages)} d" if ages else ""
    verdicts = [_verdict(entry, action) for action in _ACTIONS]
    findings = len(entry.findings) + more_findings
    return [entry.instance, entry.store, entry.account, len(ages) or "", oldest, *verdicts, findings]


def _verdict(entry: AuditedIdentity, action: str) -> str:
    """The worst of the attempts, in capitals if it is wrong."""
    outcomes, wanted = {proof.allowed for proof in entry.proofs if proof.action == action}, action == "read own"
    if (not wanted) in outcomes:
        return "DENIED" if wanted else "ALLOWED"
    if None in outcomes or not outcomes:
        return "unproven"
    return "allowed" if wanted else "denied"
