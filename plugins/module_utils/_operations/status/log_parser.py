"""Parse a brain's log. Only counts and key names are taken from it, so no secret comes along."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ..._docker.engine import Engine
from ..._docker.spec import Container

RECENT_LINES = 2000
STORE_ERRORS = {
    "IDENTITY REFUSED": "identity_refused",
    "STORE MISCONFIGURED": "store_misconfigured",
    "store unavailable": "store_unavailable",
}
_PHRASES = {
    "no MCP servers resolved": "no_servers",
    "attached WITHOUT its Authorization header": "header_missing",
    "reported_usage_rejected": "usage_rejected",
    "shutdown_budget_exceeds_grace": "stop_timeout_short",
}
_CREDENTIALS = re.compile(
    r"(?P<counts>\b\d{1,4}/\d{1,4} credentials "
    r"\((?:(?P<store>\d{1,4}) from store)?(?:, )?(?:(?P<environment>\d{1,4}) from environment)?\))(?P<rest>.*)"
)
_ABSENT = re.compile(r"absent(?: \(\w{1,20}\))?(?:,? [A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+\b)+")
_INTERRUPTED = re.compile(r"\binterrupted=(\d{1,9})")


@dataclass(frozen=True)
class LogSummary:
    credentials: str = ""
    from_store: int = 0
    from_environment: int = 0
    # None without the database's boot line.
    interrupted: int | None = None
    codes: frozenset[str] = frozenset()


def summarize_log(lines: list[str]) -> LogSummary:
    """Where a boot line appears twice, the later one counts."""
    codes = {code for phrase, code in _PHRASES.items() if any(phrase in line for line in lines)}
    boots = (_INTERRUPTED.search(line) for line in reversed(lines) if "brain_store_ready" in line)
    interrupted = next((int(match[1]) for match in boots if match), None)
    keys = next(filter(None, (_CREDENTIALS.search(line) for line in reversed(lines) if "credentials (" in line)), None)
    if keys is None:
        return LogSummary(interrupted=interrupted, codes=frozenset(codes))
    errors = [error for error in STORE_ERRORS if error in keys["rest"]]
    return LogSummary(
        credentials=" | ".join([keys["counts"], *_ABSENT.findall(keys["rest"]), *errors]),
        from_store=int(keys["store"] or 0),
        from_environment=int(keys["environment"] or 0),
        interrupted=interrupted,
        codes=frozenset(codes | {STORE_ERRORS[error] for error in errors}),
    )


def read_log(engine: Engine, container: Container, started: float, boot_seconds: int) -> LogSummary:
    """Read how this start began and its recent lines. The weeks between would cost more than all the probes."""
    lines = engine.logs(container, tail=RECENT_LINES)
    if len(lines) >= RECENT_LINES:
        with engine.api(f"read the log of {container.name}") as api:
            boot = api.logs(container.id, since=int(started), until=int(started) + boot_seconds + 1)
        lines = [*boot.decode(errors="replace").splitlines(), *lines]
    return summarize_log(lines)
