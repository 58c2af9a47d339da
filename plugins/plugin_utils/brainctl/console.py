"""Results go to standard output, as text or as one JSON document. Everything else goes to standard error."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from ...module_utils._base.errors import BrainError
from ...module_utils._base.redact import printable

DONE, FAILED, REFUSED, DEGRADED, BROKEN, INTERRUPTED = 0, 1, 2, 3, 4, 130
DRY_RUN = "This was a dry run, and changed nothing."


class Console:
    def __init__(self, program: str, *, as_json: bool = False) -> None:
        self._program, self.as_json = program, as_json
        self._began = time.monotonic()
        self.status = DONE
        # What the command has to add to the engine's own warnings.
        self.warnings: list[str] = []

    def say(self, *lines: str) -> None:
        # Neither a closed terminal nor a write from a signal handler may break off a deploy.
        with suppress(OSError, RuntimeError):
            sys.stderr.write("".join(f"{printable(line)}\n" for line in lines))
            sys.stderr.flush()

    def progress(self, subject: str, message: str) -> None:
        self.say(f"[{time.monotonic() - self._began:5.1f}s] {f'{subject}: ' if subject else ''}{message}")

    def result(
        self,
        lines: Iterable[str],
        data: Mapping[str, Any],
        warnings: Sequence[str] = (),
        errors: Sequence[str] = (),
        status: int = DONE,
    ) -> int:
        """Print a command's outcome, and return its exit status."""
        self.status = status or (FAILED if errors else DONE)
        warnings = list(dict.fromkeys([*self.warnings, *warnings]))
        if self.as_json:
            print(json.dumps({**data, "warnings": warnings, "errors": list(errors)}, indent=2, default=str))
            return self.status
        if text := "\n".join(map(printable, lines)).strip("\n"):
            print(text, flush=True)
        self.say(*(f"Warning: {line}" for line in warnings), *(f"{self._program}: {line}" for line in errors))
        return self.status

    def fail(self, status: int, message: str, **data: object) -> int:
        if self.as_json:
            self.say(f"{self._program}: {message}")
        return self.result([], data, errors=[message], status=status)

    def confirm(self, question: str) -> None:
        print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise BrainError("cancelled; nothing was changed")
