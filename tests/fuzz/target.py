"""What a target is. Every input is a JSON value, so that a finding can be read, and kept in findings.json."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

FINDINGS = Path(__file__).with_name("findings.json")
# «ab» stands for ab over and over, which lets a short input reach the size at which cost shows.
_REPEATED = re.compile("«([^«»]+)»")


@dataclass(frozen=True)
class Target:
    check: Callable[[Any], None]
    seeds: Sequence[Any]
    # What its parser gives a meaning to.
    words: Sequence[str] = ()
    # Whether mutation may change an input's types and keys, or only its strings.
    reshape: bool = False

    @property
    def name(self) -> str:
        return self.check.__name__

    @property
    def findings(self) -> list[Any]:
        """Inputs that once broke it."""
        return _findings().get(self.name, [])

    def run(self, value: Any, size: int = 100) -> None:
        """`size` is how many characters the repeated pieces of the input come to."""
        share = size // max(json.dumps(value, ensure_ascii=False).count("«"), 1)
        self.check(with_strings(value, lambda text: _REPEATED.sub(lambda m: m[1] * (share // len(m[1])), text)))


def target(*seeds: Any, words: Sequence[str] = (), reshape: bool = False) -> Callable[[Callable[[Any], None]], Target]:
    return lambda check: Target(check, seeds, words, reshape)


def with_strings(value: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(value, dict):
        return {change(key): with_strings(inner, change) for key, inner in value.items()}
    if isinstance(value, list):
        return [with_strings(inner, change) for inner in value]
    return change(value) if isinstance(value, str) else value


@cache
def _findings() -> dict[str, list[Any]]:
    return dict(json.loads(FINDINGS.read_bytes()))
