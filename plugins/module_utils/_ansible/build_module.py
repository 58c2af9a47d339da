"""What the two modules that build images have in common."""

from __future__ import annotations

from dataclasses import replace

from .._session.session import Session
from .host_module import Call
from .options import option

BUILDER_OPTIONS = {
    "builds": option("bool", "Set by the action plugin: false on a host that pulls from the builder.", default=True),
    "pending_images": option(
        "list",
        "Set by the action plugin in check mode: the references that the builder would have pushed by now.",
        elements="str",
        default=[],
    ),
}


def session_for(call: Call) -> Session:
    pending = frozenset(call.params["pending_images"] if call.request.check else ())
    return Session(call.host, replace(call.request, pending_images=pending))
