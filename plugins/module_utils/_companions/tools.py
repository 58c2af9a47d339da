"""Run an image's own commands. Secrets travel in the environment, and output never reaches a container's log."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from .._docker.engine import Engine
from .._docker.spec import HELPER_LABEL, PREFIX_LABEL, mount_requests
from .._errors import BrainError
from .._host.session import Session
from .._settings.instance import Mount

_ERROR_LINES = 12


def execute(
    engine: Engine, container: str, what: str, *command: str | Path, env: Mapping[str, str] | None = None
) -> str:
    """The standard output of a command in a running container. `what` completes "cannot ..." in an error."""
    with engine.api(what) as api:
        execution = api.exec_create(container, [str(word) for word in command], environment=dict(env or {}))
        # Streamed, because only then does the SDK wait without a time limit.
        pieces = list(api.exec_start(execution, stream=True, demux=True))
        code = api.exec_inspect(execution)["ExitCode"]
    out, err = (b"".join(piece[stream] or b"" for piece in pieces).decode(errors="replace") for stream in (0, 1))
    if code != 0:
        lines = engine.redactor.scrub(err or out).strip().splitlines()[-_ERROR_LINES:]
        raise BrainError("\n".join([f"cannot {what} (exit code {code})", *(f"  | {line[:300]}" for line in lines)]))
    return out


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
