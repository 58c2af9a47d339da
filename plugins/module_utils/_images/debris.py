"""The containers that Docker's classic builder leaves when the engine dies in the middle of a step."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from .._docker.engine import Gone
from .._docker.spec import PREFIX_LABEL
from .._files.scraps import build_note

if TYPE_CHECKING:
    from .._host.session import Session


def mark(prefix: str) -> str:
    """A build cannot label them, but it can give them a line in their hosts file. No image or cache key has it."""
    return f"{prefix}build.binabik.invalid:127.0.0.1"


def clear(session: Session) -> None:
    engine, note = session.engine, build_note(session.layout)
    if not note.exists():
        return
    for listed in (each for each in engine.listing() if PREFIX_LABEL not in each.labels):
        with suppress(Gone), engine.api("inspect a container") as api:
            if mark(session.host.prefix) in (api.inspect_container(listed.id)["HostConfig"]["ExtraHosts"] or ()):
                engine.remove(listed.id, force=True)
    note.unlink()
