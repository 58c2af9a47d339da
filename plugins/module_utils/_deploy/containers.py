"""The steps that every kind of swap takes to stop, start and rename a container."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from .._base.errors import BrainError
from .._docker.spec import HELPER_LABEL, Container
from .._session.report import Outcome
from .._session.session import Session

LOG_LINES = 25


def start_alone(session: Session, container: str, *data_directories: str | Path) -> None:
    """Start a container, unless another running container writes to one of its data directories."""
    for directory in data_directories:
        require_no_writer(session, directory, but=container)
    session.engine.start(container)


def require_no_writer(session: Session, directory: str | Path, but: str = "") -> None:
    """A last, quick look by path. The plan has looked for writers that know the directory under another name."""
    paths = {str(directory), str(Path(directory).resolve())}
    for listed in session.engine.listing(only_active=True, volume=sorted(paths)):
        if listed.id != but and HELPER_LABEL not in listed.labels and listed.writes_to & paths:
            raise BrainError(f"the running container {listed.name} mounts {directory}; stop it first")


def stop_for_good(session: Session, container: str, timeout: int) -> bool:
    """Stop a container so that no reboot starts it beside its successor. Returns whether it had to be killed."""
    if session.engine.inspect(container) is None:
        return False
    session.engine.set_restart_policy(container, "no")
    return session.engine.stop(container, timeout)


def stop_and_note_kill(session: Session, name: str, container: str, timeout: int, outcome: Outcome) -> None:
    """Stop an instance's container for good. If it has to be killed, the outcome and the journal say so."""
    if stop_for_good(session, container, timeout):
        outcome.killed = True
        session.journal.add(name, "killed", "it did not stop within its stop timeout")


def is_same_start(before: Container, now: Container | None) -> bool:
    """Whether a container has been up all the time between two looks at it."""
    return now is not None and now.is_up and now.started_at == before.started_at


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
