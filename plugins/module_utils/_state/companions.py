"""The section of a host's state that each companion system has."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

FORMAT = 1


@dataclass
class CompanionRecord:
    format: int = FORMAT
    # The swap in progress, if any.
    swap: dict[str, Any] = field(default_factory=dict)
    # Clients whose credential was asked for, and may not have reached its file.
    issuing: list[str] = field(default_factory=list)
