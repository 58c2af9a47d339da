"""Run commands in containers, and as root in helpers on the files that the operator can neither read nor delete."""

from __future__ import annotations

import socket
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from .._base.errors import BrainError
from .._settings.instance import Mount
from .engine import Engine
from .spec import HELPER_LABEL, PREFIX_LABEL, mount_requests

_ERROR_LINES = 12
_FRAME_HEADER = 8
# The directory, or directories, that a helper sees at their own paths.
Seen = Path | tuple[Path, ...]


def _streams(frames: bytes) -> tuple[str, str]:
    """Standard output and error. Each of Docker's frames starts with its stream's number and its length."""
    out, err, position = bytearray(), bytearray(), 0
    while position < len(frames):
        end = position + _FRAME_HEADER + int.from_bytes(frames[position + 4 : position + _FRAME_HEADER], "big")
        (out if frames[position] == 1 else err).extend(frames[position + _FRAME_HEADER : end])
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


class Standby:
    """A command that is started ahead of its time, so that it can begin with no delay. It ends when its input does."""

    def __init__(self, engine: Engine, container: str, *command: str | Path) -> None:
        with engine.api("start a command in a helper") as api:
            execution = api.exec_create(container, [str(word) for word in command], stdin=True, stderr=False)
            self._stream = api.exec_start(execution, socket=True)
        self._socket = getattr(self._stream, "_sock", self._stream)
        self._socket.settimeout(None)

    def ask(self) -> bool:
        """Send a line, and wait for one byte in return. False if the command has ended instead."""
        frame = b""
        with suppress(OSError):
            self._socket.sendall(b"\n")
            while len(frame) <= _FRAME_HEADER and (more := self._socket.recv(_FRAME_HEADER + 1 - len(frame))):
                frame += more
        return len(frame) > _FRAME_HEADER

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._stream.close()


def idle_request(image: str, prefix: str, mounts: Iterable[Mount], user: str, network: str = "none") -> dict[str, Any]:
    """A container that only waits for commands. Its labels have the next run remove it, should this one be killed."""
    return {
        "Image": image,
        "Entrypoint": ["sleep", "86400"],
        "User": user,
        "Healthcheck": {"Test": ["NONE"]},
        "Labels": {PREFIX_LABEL: prefix, HELPER_LABEL: "true"},
        "HostConfig": {"NetworkMode": network, "Mounts": mount_requests(mounts)},
    }


class Helpers:
    """Idle containers with no network. A run shares them, since an exec is quicker than a start."""

    def __init__(self, engine: Engine, prefix: str) -> None:
        self._engine = engine
        self._prefix = prefix
        self._running: dict[Seen, str] = {}
        self._lock = threading.Lock()

    def container(self, image: str, directory: Seen) -> str:
        """The id of a helper that sees `directory` at the same path. Any image with coreutils will do."""
        with self._lock:
            if (known := self._running.get(directory)) and not ((now := self._engine.inspect(known)) and now.is_up):
                # A restart of the engine ends every helper.
                self._engine.remove(known, force=True)
                del self._running[directory]
            if directory not in self._running:
                paths = directory if isinstance(directory, tuple) else (directory,)
                request = idle_request(image, self._prefix, (Mount(str(path), str(path)) for path in paths), "0:0")
                helper = self._engine.create(None, request)
                try:
                    self._engine.start(helper)
                except BrainError as error:
                    self._engine.remove(helper, force=True)
                    raise BrainError(f"a helper needs sleep, python3, sync, mv and rm in its image: {error}") from error
                self._running[directory] = helper
            return self._running[directory]

    def run(self, image: str, directory: Seen, *command: str | Path) -> str:
        """Run a command, with no shell, and return its output."""
        return execute(self._engine, self.container(image, directory), f"run {command[0]} in a helper", *command)

    def close(self) -> None:
        with self._lock:
            while self._running:
                self._engine.remove(self._running.popitem()[1], force=True)
