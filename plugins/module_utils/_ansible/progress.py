"""Offer a running module's progress to the controller. Ansible itself passes nothing on until a module ends.

The action plugin asks over a second command, through an abstract socket: that leaves no file behind, not even after a
kill, and works whichever account the module runs as.
"""

from __future__ import annotations

import hashlib
import queue
import socket
import threading
from contextlib import suppress

from .._base.redact import one_line

_LONGEST_WAIT = 3


def socket_name(token: str) -> str:
    """Every account on the host can list the name, so it does not give the token away."""
    return f"binabik-progress-{hashlib.sha256(token.encode()).hexdigest()[:32]}"


class ProgressServer:
    """Serves as `Request.progress`. It listens only once there is something to tell."""

    def __init__(self, token: str) -> None:
        self._token = token
        self._lines: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._started = threading.Lock()

    def __call__(self, subject: str, message: str) -> None:
        self._lines.put(one_line(f"{subject}: {message}" if subject else message))
        if self._token and self._started.acquire(blocking=False):
            threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        with suppress(OSError), socket.socket(socket.AF_UNIX) as listener:
            listener.bind(f"\0{socket_name(self._token)}")
            listener.listen()
            while True:
                with listener.accept()[0] as client, suppress(OSError, queue.Empty):
                    client.settimeout(_LONGEST_WAIT)
                    if client.recv(256) == self._token.encode():
                        lines = [self._lines.get(timeout=_LONGEST_WAIT)]
                        lines += [self._lines.get() for _ in range(self._lines.qsize())]
                        client.sendall("\n".join(lines).encode(errors="replace"))
