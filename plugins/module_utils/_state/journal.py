"""The host's journal: one JSON line for each change, saying who, when, what and why.

Where the inventory is in git, a line also has its `commit`.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from .._base.clock import now
from .._files.atomic import give
from .._files.jsonfile import Damaged, check_format, load_stored
from .._files.layout import Layout

FORMAT = 1
_KEYS = ("when", "who", "command", "subject", "what", "why")


class Journal:
    def __init__(self, layout: Layout, who: str = "", command: str = "", commit: str = "") -> None:
        self.path = layout.state / "journal.jsonl"
        self._account = layout.account
        self._run = {"who": who, "command": command}
        if commit:
            self._run["commit"] = commit

    def add(self, subject: str, what: str, why: str = "") -> None:
        line = json.dumps({"format": FORMAT, "when": now(), **self._run, "subject": subject, "what": what, "why": why})
        with os.fdopen(os.open(self.path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600), "a+b") as file:
            give(file.fileno(), self._account)
            # A full disk can leave half a line, which must not swallow this one.
            size = os.fstat(file.fileno()).st_size
            torn = size > 0 and os.pread(file.fileno(), 1, size - 1) != b"\n"
            file.write((f"\n{line}\n" if torn else f"{line}\n").encode())

    def entries(self) -> Iterator[dict[str, Any]]:
        """A line that is torn or damaged is skipped."""
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            for line in file:
                with suppress(Damaged):
                    written_as, entry = load_stored(line)
                    check_format(self.path, written_as, FORMAT)
                    if all(isinstance(entry.get(key), str) for key in _KEYS):
                        yield {"format": written_as, **entry}
