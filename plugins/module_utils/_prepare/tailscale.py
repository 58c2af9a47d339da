"""Make the account Tailscale's operator, so that it can edit Serve without root."""

from __future__ import annotations

from .._errors import BrainError
from .._redact import one_line
from .._tailscale.localapi import LocalApi
from .steps import Step


def operator_steps(socket: str, user: str, warnings: list[str]) -> list[Step]:
    """A node has one operator, so another account's place is never taken."""
    api = LocalApi(socket)
    if not api.installed:
        return []
    try:
        operator = api.get("prefs")[0].get("OperatorUser")
    except BrainError as error:
        warnings.append(f"Tailscale's operator was not checked: {error}")
        return []
    return [] if operator else [Step(f"make {user} Tailscale's operator", lambda: _set_operator(api, user))]


def _set_operator(api: LocalApi, user: str) -> None:
    status, text, _ = api.call("PATCH", "prefs", {"OperatorUser": user, "OperatorUserSet": True})
    if status != 200:
        raise BrainError(
            f"tailscaled refused to make {user} its operator: {one_line(text.strip())}. Set the operator in its "
            'configuration, or set brain_tailscale_socket to "" to do without HTTPS.'
        )
