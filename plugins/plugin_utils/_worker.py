"""Run a function that talks to a secret store in a fresh process on the controller.

gRPC does not survive Ansible's forks on every platform. A module would be a fresh process too, but its arguments can
land in a file. Here the operator's token and the keys pass only through pipes between two of our own processes.
"""

from __future__ import annotations

import logging
import os
import pickle
import subprocess
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, TypeVar, cast

from ..module_utils._base.errors import BrainError
from ..module_utils._secret_backends.interface import PROGRESS

T = TypeVar("T")
_COLLECTIONS = Path(__file__).parents[5]


def in_fresh_process(work: Callable[[], T], answer: Callable[[Any], Any] | None = None) -> T:
    """Return `work()`, which must be picklable. `answer` runs in this process, for each of its `ask_parent` calls."""
    # The worker is spared this import.
    from ansible.utils.display import Display

    search_path = os.pathsep.join(filter(None, [str(_COLLECTIONS), os.environ.get("PYTHONPATH")]))
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={**os.environ, "PYTHONPATH": search_path},
    ) as worker:
        to_worker, from_worker = cast(IO[bytes], worker.stdin), cast(IO[bytes], worker.stdout)
        try:
            _send(to_worker, work)
            while True:
                kind, content = pickle.load(from_worker)
                if kind == "result":
                    return cast(T, content)
                if kind == "error":
                    raise BrainError(content)
                if kind == "progress":
                    Display().display(content)
                elif answer:
                    _send(to_worker, answer(content))
        except (EOFError, pickle.UnpicklingError):
            raise BrainError("the process that talks to the secret store ended early; run this again") from None
        finally:
            worker.kill()


def ask_parent(question: Any) -> Any:
    _send(sys.stdout.buffer, ("question", question))
    return pickle.load(sys.stdin.buffer)


def _send(pipe: IO[bytes], message: object) -> None:
    with suppress(BrokenPipeError):
        pipe.write(pickle.dumps(message))
        pipe.flush()


class _ProgressToParent(logging.Handler):
    """Ansible discards the standard error of what a task starts."""

    def emit(self, record: logging.LogRecord) -> None:
        _send(sys.stdout.buffer, ("progress", record.getMessage()))


def _serve() -> tuple[str, Any]:
    PROGRESS.addHandler(_ProgressToParent())
    try:
        return "result", pickle.load(sys.stdin.buffer)()
    except BrainError as error:
        return "error", str(error)
    except Exception as error:
        # A library's own message may quote what it was given.
        return "error", f"unexpected {type(error).__name__}:\n{''.join(traceback.format_tb(error.__traceback__))}"


if __name__ == "__main__":
    _send(sys.stdout.buffer, _serve())
