"""Change an input a little. Flipping bytes of its JSON would only ever test the JSON parser."""

from __future__ import annotations

import datetime
import json
from collections.abc import Callable, Iterator
from random import Random
from typing import Any

from .target import Target, with_strings

_PIECES = (
    *" \t\n\r\0\\'\"#=:,;|/.-_@%[]{}*&!?+~$01a",
    *("\r\n", "\x1b[2J", "\x85", "\x9b", "\xa0", "\u2028", "\u202e", "\ufeff", "\udc80", "\u0663", "\xe9"),
    *("..", "__", "${A}", "{{ 7*7 }}", "://", "nan", "inf", "-1", "1e999", "9" * 20),
)
# Values that JSON cannot hold travel under these names.
_DATE, _BYTES, _HUGE, _DEEP = "<date>", "<bytes>", "<huge>", "<deep>"
_VALUES: list[Any] = [None, True, False, 0, -1, 2, 1.5, 2**63, float("inf"), float("nan"), "", "a"]
_VALUES += [[], {}, [[]], [None], ["a"], [[1, 0]], {"a": None}, {"a": {}}, _DATE, _BYTES, _HUGE, _DEEP]


def as_yaml_gives(document: Any) -> Any:
    odd = {_DATE: datetime.date(2027, 1, 1), _BYTES: b"a", _HUGE: 16**5000}
    return with_strings(document, lambda text: odd.get(text, text))


def as_json_file(document: Any) -> bytes:
    text = json.dumps(document).replace(f'"{_HUGE}"', "9" * 5000).replace(f'"{_DEEP}"', "[" * 5000 + "]" * 5000)
    return text.encode().replace(_BYTES.encode(), b"\xff")


class Mutator:
    def __init__(self, target: Target, random: Random, havoc: Callable[[str], str] | None = None) -> None:
        """`havoc` is a fuzzing engine's own way to change text."""
        self._target, self._random, self._havoc = target, random, havoc

    def mutated(self, value: Any) -> Any:
        root = [json.loads(json.dumps(value))]
        for _ in range(self._random.choice((1, 1, 2, 4))):
            holder, key = self._random.choice(list(_places(root)))
            if isinstance(holder[key], str) and (not self._target.reshape or self._random.random() < 0.6):
                holder[key] = self._text(holder[key])
            elif self._target.reshape and holder is not root:
                self._reshape(holder, key)
        return root[0]

    def stretched(self, value: Any) -> Any:
        """With a piece of one string marked to be repeated."""
        root, random = [json.loads(json.dumps(value))], self._random
        if strings := [(holder, key) for holder, key in _places(root) if isinstance(holder[key], str)]:
            holder, key = random.choice(strings)
            text = holder[key]
            start = random.randint(0, len(text))
            piece = random.choice((text[start : start + random.choice((1, 2, 4, 8, 32))], self._word()))
            holder[key] = f"{text[:start]}«{piece}»{text[start:]}"
        return root[0]

    def _word(self) -> str:
        return self._random.choice(self._random.choice((self._target.words or _PIECES, _PIECES)))

    def _text(self, text: str) -> str:
        random = self._random
        start = random.choice((0, len(text), *(random.randint(0, len(text)) for _ in range(4))))
        end = min(len(text), start + random.choice((1, 1, 2, 4, 8, 32)))
        piece, roll = text[start:end], random.random()
        if roll < 0.3 and self._havoc:
            return self._havoc(text)
        if roll > 0.95:
            return self._word()
        return text[:start] + random.choice(("", piece * 2, self._word(), self._word() + piece)) + text[end:]

    def _reshape(self, holder: Any, key: Any) -> None:
        random, value = self._random, holder[key]
        odd, roll = json.loads(json.dumps(random.choice(_VALUES))), random.random()
        if roll < 0.5:
            holder[key] = odd
        elif roll < 0.65:
            del holder[key]
        elif isinstance(holder, list):
            holder.append(json.loads(json.dumps(value)))
        elif roll < 0.8:
            holder[self._word()] = random.choice((odd, self._word()))
        elif roll < 0.9 and isinstance(value, str):
            # What YAML makes of `{key:value}` and `{key=value}`.
            holder[f"{key}{random.choice(':=')}{holder.pop(key)}"] = None
        else:
            holder[key + self._word()] = holder.pop(key)


def _places(holder: Any) -> Iterator[tuple[Any, Any]]:
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])
