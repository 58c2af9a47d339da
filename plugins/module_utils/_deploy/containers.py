"""The steps that every kind of swap takes to stop, start and rename a container."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from .._base.errors import BrainError
from .._plan.data_directories import other_writers
from .._session.session import Session

LOG_LINES = 25


def start_alone(session: Session, container: str, *data_directories: str | Path) -> None:
    """Start a container, unless another running container writes to one of its data directories."""
    for directory in data_directories:
        paths = {str(directory), str(Path(directory).resolve())}
        if writers := other_writers(session.engine.listing(only_active=True, volume=sorted(paths)), paths, {container}):
            raise BrainError(f"the running container {writers[0]} mounts {directory}; stop it first")
    session.engine.start(container)


def stop_for_good(session: Session, container: str, timeout: int) -> bool:
    """Stop a container so that no reboot starts it beside its successor. Returns whether it had to be killed."""
    if session.engine.inspect(container) is None:
        return False
    session.engine.set_restart_policy(container, "no")
    return session.engine.stop(container, timeout)


def give_name(session: Session, container: str, name: str) -> None:
    """Give a new container the name of the one that it replaces. Safe to repeat."""
    if (found := session.engine.inspect(container)) and found.name != name:
        session.engine.rename(container, name)


def last_log_lines(session: Session, container: str) -> list[str]:
    with suppress(BrainError):
        if (found := session.engine.inspect(container)) and found.has_run:
            # A looping container's latest start may have printed nothing yet.
            return session.engine.logs(found, tail=LOG_LINES, this_start=False)
    return []
