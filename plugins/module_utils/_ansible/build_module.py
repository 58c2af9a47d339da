"""What the modules that build images have in common."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from .._session.session import Session
from .host_module import HOST_OPTIONS, Call

BUILD_OPTIONS: dict[str, dict[str, Any]] = {
    **HOST_OPTIONS,
    "rebuild": {"type": "bool", "default": False},
    "builds": {"type": "bool", "default": True},
    "pending_images": {"type": "list", "elements": "str", "default": []},
}


def session_for(call: Call) -> Session:
    pending = frozenset(call.params["pending_images"] if call.request.check else ())
    return Session(call.host, replace(call.request, pending_images=pending))
