"""On a robot: run the command that its inventory declares for relaunching its stack."""

from __future__ import annotations

import subprocess
import tempfile

from .._errors import BrainError
from .._redact import Redactor

_SHOWN_LINES = 10
_READ_BYTES = 2**20


def relaunch(command: str, timeout: float, redactor: Redactor) -> None:
    # The stack outlives the command: it would keep a pipe open, and must not die with this connection's session.
    with tempfile.TemporaryFile() as output:
        try:
            done = subprocess.run(
                ["/bin/sh", "-c", command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                timeout=timeout,
                start_new_session=True,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise BrainError(
                f"its relaunch command did not end within {timeout:g} s; it must not wait on the stack"
            ) from None
        if done.returncode:
            output.seek(max(0, output.seek(0, 2) - _READ_BYTES))
            lines = redactor.scrub(output.read().decode(errors="replace")).splitlines()[-_SHOWN_LINES:]
            raise BrainError("\n  | ".join([f"its relaunch command exited with {done.returncode}", *lines]))
