"""The steps that every kind of swap takes to stop and start a container."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from .._base.errors import BrainError
from .._plan.data_directories import other_writers
from .._session.session import Session

LOG_LINES = 25


def start_alone(session: Session, container: str, store: str) -> None:
    """Start a container, unless that would give its store a second writer."""
    paths = {store, str(Path(store).resolve())}
    if writers := other_writers(session.engine.listing(only_active=True, volume=sorted(paths)), paths, {container}):
        raise BrainError(f"the running container {writers[0]} mounts {store}; stop it first")
    session.engine.start(container)


def last_log_lines(session: Session, container: str) -> list[str]:
    with suppress(BrainError):
        if (found := session.engine.inspect(container)) and found.has_run:
            # A looping container's latest start may have printed nothing yet.
            return session.engine.logs(found, tail=LOG_LINES, this_start=False)
    return []


def stop_for_good(session: Session, container: str, timeout: int) -> bool:
    """Stop a container so that no reboot starts it beside its successor. Returns whether it had to be killed."""
    session.engine.set_restart_policy(container, "no")
    return session.engine.stop(container, timeout)
