"""Make text from elsewhere (container logs, engine and store errors) safe to show."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from functools import cache
from urllib.parse import quote

MASK = "[redacted]"
# A shorter secret is masked only where it stands alone, or "1" would blank half of every line.
_SHORTEST_SUBSTRING = 6
# Controls, the other line breaks, what reorders a line, and the broken characters that cannot be printed at all.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out control characters, so that a terminal shows them and does not obey them."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1].replace("\\r", "\\x0d"), text)


def one_line(text: str) -> str:
    """For a name or a cell, whose line break would pass for a line of ours."""
    return printable(text).replace("\n", "\\n")


class Redactor:
    """Knows the secrets of one run, old and new, and masks them in the spellings that programs print."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._secrets = set(secrets)

    def add(self, *secrets: str) -> None:
        self._secrets.update(secrets)

    def scrub(self, text: str) -> str:
        present = {form for secret in tuple(self._secrets) for form in _spellings(secret) if form and form in text}
        if present:
            text = re.sub("|".join(map(_pattern, sorted(present, key=len, reverse=True))), MASK, text)
        return printable(text)


@cache
def _spellings(secret: str) -> set[str]:
    # A map, a header line or a PEM block is often printed one part at a time.
    parts = {part for part in re.split(r"[\s,:]+", secret) if len(part) >= 2 * _SHORTEST_SUBSTRING}
    return {secret, json.dumps(secret)[1:-1], repr(secret)[1:-1], quote(secret, safe="", errors="replace"), *parts}


def _pattern(form: str) -> str:
    escaped = re.escape(form)
    return escaped if len(form) >= _SHORTEST_SUBSTRING else rf"(?<![A-Za-z0-9]){escaped}(?![A-Za-z0-9])"
