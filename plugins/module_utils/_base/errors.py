"""The errors that the engine raises on purpose. Their text is safe to show: it never holds a secret."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches

from .redact import one_line
from .text import name_some

_MOST_COMPARED = 100


class BrainError(Exception):
    """Something went wrong, and the message says what was being attempted."""


@dataclass(frozen=True)
class Fault:
    """One mistake in what the user asked for: whose it is, which key holds it, and what to do about it."""

    subject: str
    key: str
    problem: str

    def __str__(self) -> str:
        return one_line(": ".join(part for part in (self.subject, self.key, self.problem) if part))


class Refused(BrainError):
    """The request has faults, and nothing was changed."""

    def __init__(self, faults: Iterable[Fault]) -> None:
        self.faults = list(dict.fromkeys(faults))
        count = f"{len(self.faults)} fault{'' if len(self.faults) == 1 else 's'}"
        super().__init__("\n".join([f"Found {count}; nothing was changed.", *(f"- {fault}" for fault in self.faults)]))


def suggestion(word: object, known: Iterable[str]) -> str:
    """Finish a sentence about an unknown name with the nearest known one, or with a list of them."""
    names, typed = sorted(known), str(word)[:200].lower()
    # A thousand unknown names would otherwise each be compared with a thousand known ones.
    start = max(min(bisect(names, typed) - _MOST_COMPARED // 2, len(names) - _MOST_COMPARED), 0)
    nearest = get_close_matches(typed, names[start : start + _MOST_COMPARED], n=1)
    return f"did you mean {nearest[0]}?" if nearest else f"known names are {name_some(names, 40) or 'none'}"


class Unprepared(BrainError):
    def __init__(self, reasons: list[str]) -> None:
        super().__init__(f"this host is not prepared: {'; '.join(reasons)}. Run the site playbook or the host role.")
        self.reasons = reasons
