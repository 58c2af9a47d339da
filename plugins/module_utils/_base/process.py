"""Run git or docker so that it can neither ask a question nor wait for ever."""

from __future__ import annotations

import os
import selectors
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from .errors import BrainError, Unprepared


class Silent(BrainError):
    """The program printed nothing for too long."""


@dataclass(frozen=True)
class Finished:
    status: int
    output: bytes
    errors: bytes


def run(
    command: Sequence[str],
    max_silence: float,
    interrupted: threading.Event,
    on_line: Callable[[str], None] | None = None,
    **options: Any,
) -> Finished:
    """`max_silence` is the longest silence in seconds. With `on_line`, both streams go there as they are printed."""
    errors = subprocess.STDOUT if on_line else subprocess.PIPE
    try:
        # In a session of its own it has no terminal, which is where ssh would ask for a passphrase or about a host key.
        process = subprocess.Popen(  # pylint: disable=ansible-bad-function
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors, start_new_session=True, **options
        )
    except FileNotFoundError:
        raise Unprepared([f"{command[0]} is missing"]) from None
    with process:
        try:
            output, error_output = _read(process, max_silence, interrupted, on_line)
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)
            raise
    return Finished(process.returncode, output, error_output)


def _read(
    process: subprocess.Popen[bytes],
    max_silence: float,
    interrupted: threading.Event,
    on_line: Callable[[str], None] | None,
) -> tuple[bytes, bytes]:
    output, errors, heard = bytearray(), bytearray(), time.monotonic()
    with selectors.DefaultSelector() as selector:
        for stream, buffer in ((process.stdout, output), (process.stderr, errors)):
            if stream:
                selector.register(stream, selectors.EVENT_READ, buffer)
        while selector.get_map():
            # A shared ssh connection can outlive git and keep its pipes open.
            ended = process.poll() is not None
            if not (ready := selector.select(0.2)) and ended:
                break
            for key, _ in ready:
                heard = time.monotonic()
                if chunk := os.read(key.fd, 2**16):
                    key.data.extend(chunk)
                else:
                    selector.unregister(key.fileobj)
            if on_line:
                _emit_lines(output, output.rfind(b"\n") + 1, on_line)
            if interrupted.is_set():
                raise BrainError("Interrupted. No brain was changed.")
            if time.monotonic() - heard > max_silence:
                raise Silent(f"no answer in {max_silence:g} s")
    if on_line:
        _emit_lines(output, len(output), on_line)
    return bytes(output), bytes(errors)


def _emit_lines(buffer: bytearray, end: int, on_line: Callable[[str], None]) -> None:
    for line in filter(str.strip, buffer[:end].decode(errors="replace").splitlines()):
        on_line(line)
    del buffer[:end]
