"""A container in which to run an image's own commands."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from .._docker.helper import idle_request
from .._host.session import Session
from .._settings.instance import Mount


@contextmanager
def toolbox(
    session: Session, image: str, network: str = "none", *, mounts: tuple[Mount, ...] = (), user: str = ""
) -> Iterator[str]:
    """An idle container to `execute` in. If this run is killed, the next one removes it with whatever it runs."""
    request = idle_request(image, session.host.prefix, mounts, user, network)
    container = session.engine.create(None, request)
    try:
        session.engine.start(container)
        yield container
    finally:
        session.engine.remove(container, force=True)
