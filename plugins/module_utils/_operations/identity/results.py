"""What provisioning did, in the terms of a module's result."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from .job import Outcome


def changed(changes: list[str]) -> dict[str, Any]:
    diff = {"diff": {"prepared": "".join(f"{line}\n" for line in changes)}} if changes else {}
    return {"changed": bool(changes), "changes": changes, **diff}


def result_of(outcome: Outcome) -> dict[str, Any]:
    fields = asdict(outcome)
    fields["notices"] = fields.pop("warnings")
    failures = fields.pop("failures")
    failure = {"failed": True, "msg": "\n".join(failures)} if failures else {}
    return {**fields, **changed(outcome.changes), **failure}
