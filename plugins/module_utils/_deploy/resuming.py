"""Take a container on to a directory that has replaced its store, as at the end of a restore."""

from __future__ import annotations

from contextlib import suppress

from .._errors import BrainError
from .._files.atomic import rename
from . import stores
from .gate import Gate
from .outcome import DONE
from .swap import WAS_UP, Swap, last_log_lines, start_alone

RESUMING = "resuming"


def resume(swap: Swap) -> None:
    """Start it if it ran before. If it does not become ready, it gets its own data back. Any run can repeat this."""
    session, intent, outcome = swap.session, swap.intent, swap.outcome
    container = intent.old if intent.old and session.engine.inspect(intent.old) else None
    try:
        if intent.phase != RESUMING:
            swap.enter(RESUMING)
        if container:
            session.engine.set_restart_policy(container, intent.old_restart_policy)
        if container and intent.old_status in WAS_UP:
            session.request.progress(intent.name, "starting")
            start_alone(session, container, intent.store)
            Gate(session.engine, session.host, intent.name, container).pass_through()
    except BrainError as error:
        if container:
            outcome.log = last_log_lines(session, container)
            swap.stop_old()
        swap.undo(f"it does not run on the restored data: {error}")
        return
    before, aside = intent.beside_store(stores.SNAPSHOT), intent.beside_store("before-restore")
    with suppress(OSError):
        before.rmdir()  # An empty directory is not worth keeping.
    if before.exists():
        rename(before, aside)
    outcome.result, outcome.set_aside = DONE, str(aside) if aside.exists() else ""
    session.clear_intent(intent.name)
