"""How to ask for something, in the terms of the playbooks or of brainctl."""

from __future__ import annotations

from .._plan.request import Request

_SWITCHES = {
    "no pull": ("-e brain_pull=false", "--no-pull"),
    "snapshot": ("-e brain_rollback_snapshot=true", "--snapshot"),
    "to": ("-e brain_rollback_to=<id>", "--to <id>"),
}


def how_to(request: Request, wish: str) -> str:
    variable, flag = _SWITCHES[wish]
    return f"add {variable if request.from_inventory else flag}"
