"""Read the JSON that we stored, which a full disk, an editor or another release may have changed since."""

from __future__ import annotations

import json
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

from .._base.errors import BrainError
from .._base.redact import one_line
from .._settings.fields import shown_key

# Settings are at most 32 levels deep, and lie a few levels down.
_MAX_DEPTH = 48


class Damaged(Exception):
    """`keys` lead to the place."""

    def __init__(self, *keys: object) -> None:
        super().__init__()
        self.keys = keys

    def __str__(self) -> str:
        place = ".".join(map(str, self.keys))
        return f"damaged at {one_line(place[:200])}" if self.keys else "damaged"


def load_stored(content: bytes) -> tuple[int, dict[str, Any]]:
    """A document's format number, and the rest of it. Raises `Damaged`."""
    try:
        document = shaped(json.loads(content), dict[str, Any])
    except (ValueError, RecursionError):
        raise Damaged from None
    return _under("format", document.pop("format", None), int), document


def check_format(what: object, written_as: int, known: int) -> None:
    if written_as > known:
        raise BrainError(f"{what} has format {written_as} and this release reads {known}; upgrade binabik.brain")


def shaped(value: Any, kind: Any) -> Any:
    """The value as `kind`: a plain type, a list, a dict, a dataclass, or one of these or None. Raises `Damaged`.

    A dataclass may have a method `damaged_fields`, which names the fields whose values no run would have written.
    """
    if kind is float:
        return _finite_number(value)
    if type(value) is kind:
        return value
    if kind is Any:
        return _within_depth(value, _MAX_DEPTH)
    origin, inner = _parts(kind)
    if origin is UnionType:
        return value if type(value) in inner else shaped(value, inner[0])
    if origin is list and isinstance(value, list):
        return [_under(position, item, inner[0]) for position, item in enumerate(value, 1)]
    if origin is dict and isinstance(value, dict):
        return {key: _under(key, item, inner[1]) for key, item in value.items()}
    if isinstance(value, dict) and is_dataclass(kind) and callable(kind):
        return _as_dataclass(value, kind)
    raise Damaged


def _finite_number(value: Any) -> Any:
    if type(value) not in (int, float) or not abs(value) < 1e12:
        raise Damaged
    return value


def _as_dataclass(value: dict[str, Any], kind: Any) -> Any:
    kinds, required = _fields(kind)
    if odd := (value.keys() - kinds.keys()) | (required - value.keys()):
        raise Damaged(shown_key(min(odd)))
    built = kind(**{key: _under(key, item, kinds[key]) for key, item in value.items()})
    for name in built.damaged_fields() if hasattr(built, "damaged_fields") else ():
        raise Damaged(name)
    return built


def _under(key: object, value: Any, kind: Any) -> Any:
    try:
        return shaped(value, kind)
    except Damaged as damage:
        raise Damaged(key, *damage.keys) from None


def _within_depth(value: Any, levels: int) -> Any:
    if isinstance(value, dict | list):
        if not levels:
            raise Damaged
        for item in value.values() if isinstance(value, dict) else value:
            _within_depth(item, levels - 1)
    return value


@cache
def _parts(kind: Any) -> tuple[Any, tuple[Any, ...]]:
    return get_origin(kind), get_args(kind)


@cache
def _fields(kind: Any) -> tuple[dict[str, Any], set[str]]:
    required = {each.name for each in fields(kind) if each.default is MISSING and each.default_factory is MISSING}
    return get_type_hints(kind), required
