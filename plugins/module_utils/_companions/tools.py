"""A container in which to run an image's own commands."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from .._docker.spec import HELPER_LABEL, PREFIX_LABEL, mount_requests
from .._host.session import Session
from .._settings.instance import Mount


@contextmanager
def toolbox(
    session: Session, image: str, network: str = "none", *, mounts: tuple[Mount, ...] = (), user: str = ""
) -> Iterator[str]:
    """An idle container to `execute` in. If this run is killed, the next one removes it with whatever it runs."""
    request = {
        "Image": image,
        "Entrypoint": ["sleep", "86400"],
        "User": user,
        "Healthcheck": {"Test": ["NONE"]},
        "Labels": {PREFIX_LABEL: session.host.prefix, HELPER_LABEL: "true"},
        "HostConfig": {"NetworkMode": network, "Mounts": mount_requests(mounts)},
    }
    container = session.engine.create(None, request)
    try:
        session.engine.start(container)
        yield container
    finally:
        session.engine.remove(container, force=True)
