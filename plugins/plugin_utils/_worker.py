"""Run a function that talks to a store in a fresh process on the controller.

gRPC does not survive Ansible's forks on every platform. A module would be a fresh process too, but its arguments can
land in a file. Here the operator's token and the keys pass only through pipes.
"""

from __future__ import annotations

import importlib
import json
import logging
import os
import subprocess
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from ..module_utils._base.errors import BrainError
from ..module_utils._operations.identity.remote import Ask
from ..module_utils._secret_backends.waiting import PROGRESS

_COLLECTIONS = Path(__file__).parents[5]
# Starts a line that is for the user. Ansible discards the standard error of what a task starts.
_PROGRESS_MARK = "# "


def in_fresh_process(function: Callable[[Any, Ask], Any], request: Any, ask: Ask | None = None) -> Any:
    """Return `function(request, ask)`, where `ask` still runs in this process. All that passes between them is JSON."""
    search_path = os.pathsep.join(filter(None, [str(_COLLECTIONS), os.environ.get("PYTHONPATH")]))
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, function.__module__, function.__name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={**os.environ, "PYTHONPATH": search_path},
        text=True,
    ) as worker:
        try:
            message = _exchange(worker.stdin, worker.stdout, request)
            while "question" in message and ask:
                message = _exchange(worker.stdin, worker.stdout, ask(message["question"]))
        finally:
            worker.kill()
    if "error" in message:
        raise BrainError(message["error"])
    return message["result"]


def _exchange(to: IO[str] | None, source: IO[str] | None, message: object) -> Any:
    with suppress(BrokenPipeError):
        print(json.dumps(message), file=to, flush=True)
    for line in source or ():
        if not line.startswith(_PROGRESS_MARK):
            return json.loads(line)
        # Only the controller's side gets here, and the worker is spared the import.
        from ansible.utils.display import Display

        Display().display(line.removeprefix(_PROGRESS_MARK).rstrip())
    raise BrainError("the process that talks to the store ended early; run this again to finish the work")


def _serve(module: str, name: str) -> dict[str, Any]:
    def ask(question: dict[str, Any]) -> Any:
        return _exchange(sys.stdout, sys.stdin, {"question": question})

    progress = logging.StreamHandler(sys.stdout)
    progress.setFormatter(logging.Formatter(f"{_PROGRESS_MARK}%(message)s"))
    PROGRESS.addHandler(progress)
    try:
        return {"result": getattr(importlib.import_module(module), name)(json.loads(sys.stdin.readline()), ask)}
    except BrainError as error:
        return {"error": str(error)}
    except Exception as error:
        # A library's own message may quote what it was given.
        return {"error": f"unexpected {type(error).__name__}:\n{''.join(traceback.format_tb(error.__traceback__))}"}


if __name__ == "__main__":
    sys.stdout.write(json.dumps(_serve(*sys.argv[1:])) + "\n")
    sys.stdout.flush()
