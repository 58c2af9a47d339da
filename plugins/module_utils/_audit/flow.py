"""The part of an audit that talks to the stores. It runs in a process of its own, with JSON in and out."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._identity.holdings import Holdings
from .._identity.remote import Ask
from .._identity.settings import Identity
from .identities import Auditor
from .model import Finding
from .report import host_report


def audit_host(request: Mapping[str, Any], ask: Ask) -> dict[str, Any]:
    tenants = [Identity(**identity) for identity in request["tenants"]]
    auditor = Auditor(Holdings.from_json(request["holdings"]), request["authority"], tenants, request["max_age"])
    entries = auditor.audit([tenant for tenant in tenants if tenant.name in auditor.holdings.instances])
    return host_report(entries, [Finding(**finding) for finding in request["findings"]])
