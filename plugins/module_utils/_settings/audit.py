"""The variables of the playbook `audit`."""

from __future__ import annotations

from dataclasses import dataclass

from . import values
from .fields import setting


@dataclass(frozen=True)
class AuditOptions:
    """Auditing."""

    PLAYBOOKS = ("audit",)

    audit_file: str = setting(
        values.path, "The latest report. Each run also writes a dated copy beside it.", "brain-audit.json"
    )
    audit_max_age: float = setting(
        values.number(0, 36500), "The age in days above which a key or a generated secret is a finding.", 90
    )
