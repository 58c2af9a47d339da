"""What an action plugin prints: its report, and its progress while it works."""

from __future__ import annotations

import copy
import secrets
import shlex
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ansible import constants
from ansible.errors import AnsibleError
from ansible.utils.display import Display

from ..module_utils._ansible.progress import socket_name
from ..module_utils._base.redact import printable

_LONGEST_SILENCE = 4
# A module with nothing to do has ended by then, and costs no second command.
_FIRST_POLL, _POLL_PAUSE = 1.5, 0.5
_FETCH = """
import socket, sys
with socket.socket(socket.AF_UNIX) as module:
    module.connect(chr(0) + sys.argv[1])
    module.sendall(sys.stdin.buffer.read())
    sys.stdout.buffer.write(module.makefile("rb").read())
"""


def _survive_a_closed_pipe(display: Any) -> None:
    """Under `| head`, printing for a worker would kill the thread that collects results, and the run would hang."""
    write = display.display

    def write_if_open(*args: Any, **kwargs: Any) -> None:
        with suppress(BrokenPipeError):
            write(*args, **kwargs)

    display.display = write_if_open


# Ansible's main process, which does the printing, imports an action plugin before it starts a worker for it.
_survive_a_closed_pipe(Display())


def show(title: str, lines: Iterable[str]) -> None:
    """Print as it is. A callback would show a table as a quoted list. Standard output that is JSON stays so."""
    text = "\n".join([f"{title}:", *(f"  {line}".rstrip() for line in lines)])
    Display().display(text, stderr="json" in constants.DEFAULT_STDOUT_CALLBACK)


def without_actions(lines: list[str], versions: dict[str, list[str]], diff: str) -> list[str]:
    """A report less what the diff says. It keeps the lines that an action plugin has put around the module's."""
    whole = versions.get("whole", [])
    for start in range(len(lines) - len(whole) + 1) if whole and diff else ():
        if lines[start : start + len(whole)] == whole:
            lines = [*lines[:start], *versions["without_actions"], *lines[start + len(whole) :]]
            break
    actions = set(diff.splitlines())
    return [line for line in lines if line not in actions]


class Progress:
    """Prints each step on standard error. While it is entered, it repeats the last one rather than fall silent."""

    def __init__(self, host: str, *, hides_steps: bool) -> None:
        self._host, self._hides_steps, self._step = host, hides_steps, "working"
        self._step_began = self._printed = time.monotonic()
        self._ended = threading.Event()
        # Printing takes a lock that all of Ansible's workers share, so no thread may be at it when this one exits.
        self._printing = threading.Lock()

    def __enter__(self) -> Progress:
        threading.Thread(target=self._repeat, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._printing:
            self._ended.set()

    def say(self, step: str) -> None:
        if not self._hides_steps:
            self._step, self._step_began = step, time.monotonic()
            self._print(step)

    def _print(self, line: str) -> None:
        with self._printing:
            self._printed = time.monotonic()
            if not self._ended.is_set():
                Display().display(f"{self._host}: {line}", stderr=True)

    def _repeat(self) -> None:
        while not self._ended.wait(max(self._printed + _LONGEST_SILENCE - time.monotonic(), 0)):
            if time.monotonic() - self._printed >= _LONGEST_SILENCE:
                self._print(f"{self._step} ({time.monotonic() - self._step_began:.0f} s)")

    @contextmanager
    def following(self, connection: Any, shebang: Callable[[], str | None]) -> Iterator[str]:
        """Print the steps of the module that is given the token which this yields.

        `shebang` returns the module's line for its interpreter, which is known only once it has started.
        """
        token, done = secrets.token_hex(16), threading.Event()
        threading.Thread(target=self._follow, args=(connection, shebang, token, done), daemon=True).start()
        try:
            yield token
        finally:
            done.set()

    def _follow(self, connection: Any, shebang: Callable[[], str | None], token: str, done: threading.Event) -> None:
        pause = _FIRST_POLL
        while not done.wait(pause):
            # Without a shared SSH connection each poll would be a new login, which may ask the operator for a key.
            is_cheap = connection.transport == "local" or vars(connection).get("_persistent")
            if not (is_cheap and (python := (shebang() or "").removeprefix("#!"))):
                continue
            # The plugin keeps the state of a command in its attributes.
            second = copy.copy(connection)
            second.become = None
            command = f"{python} -IS -c {shlex.quote(_FETCH)} {socket_name(token)}"
            try:
                status, output, _ = second.exec_command(command, in_data=token.encode(), sudoable=False)
            except AnsibleError:
                return  # The module's own command reports a lost connection.
            if status == 0:
                for line in output.decode(errors="replace").splitlines():
                    self.say(printable(line))
            pause = _FIRST_POLL if status else _POLL_PAUSE
