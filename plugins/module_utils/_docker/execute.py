"""Run a command in a container. Secrets travel in the environment, and output never reaches the container's log."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from .._errors import BrainError
from .engine import Engine

_ERROR_LINES = 12


def _streams(frames: bytes) -> tuple[str, str]:
    """Standard output and error. Each of Docker's frames starts with its stream's number and its length."""
    out, err, position = bytearray(), bytearray(), 0
    while position < len(frames):
        end = position + 8 + int.from_bytes(frames[position + 4 : position + 8], "big")
        (out if frames[position] == 1 else err).extend(frames[position + 8 : end])
        position = end
    return out.decode(errors="replace"), err.decode(errors="replace")


def execute(
    engine: Engine, container: str, what: str, *command: str | Path, env: Mapping[str, str] | None = None
) -> str:
    """The standard output of a command in a running container. `what` completes "cannot ..." in an error."""
    with engine.api(what) as api:
        execution = api.exec_create(container, [str(word) for word in command], environment=dict(env or {}))
        # Not exec_start, which reads the bare socket and so loses the output that came in with the reply's headers.
        url = f"{api.base_url}/v{api.api_version}/exec/{execution['Id']}/start"
        frames = api.post(url, json={"Detach": False, "Tty": False}, timeout=None)
        code = api.exec_inspect(execution)["ExitCode"] if frames.ok else frames.status_code
    out, err = _streams(frames.content) if frames.ok else ("", frames.text)
    if code != 0:
        lines = engine.redactor.scrub(err or out).strip().splitlines()[-_ERROR_LINES:]
        raise BrainError("\n".join([f"cannot {what} (exit code {code})", *(f"  | {line[:300]}" for line in lines)]))
    return out
