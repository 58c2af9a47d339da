"""Parse stored JSON into typed records, and name the place of any damage that a full disk or an editor has done."""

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
    """A stored value has the wrong shape. `keys` lead to it from the top of the document."""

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
    return _shaped_at("format", document.pop("format", None), int), document


def check_format(what: object, written_as: int, known: int) -> None:
    """Refuse a document that a later release wrote."""
    if written_as > known:
        raise BrainError(f"{what} has format {written_as} and this release reads {known}; upgrade binabik.brain")


def shaped(value: Any, kind: Any) -> Any:
    """The value as `kind`: a plain type, a list, a dict, a dataclass, or a union with plain types. Raises `Damaged`.

    A dataclass can add two checks. `ALWAYS_STORED` names fields that have a default, but that every release writes, so
    that their absence is damage; with `MAY_BE_EMPTY`, a record may lack all of them at once. The method
    `damaged_fields` yields the fields whose values no run would have written.
    """
    if kind is float:
        return _finite_number(value)
    if type(value) is kind:
        return value
    if kind is Any:
        return _within_depth(value, _MAX_DEPTH)
    origin, inner = _origin_and_arguments(kind)
    if origin is UnionType:
        return value if type(value) in inner else shaped(value, inner[0])
    if origin is list and isinstance(value, list):
        return [_shaped_at(position, item, inner[0]) for position, item in enumerate(value, 1)]
    if origin is dict and isinstance(value, dict):
        return {key: _shaped_at(key, item, inner[1]) for key, item in value.items()}
    if isinstance(value, dict) and is_dataclass(kind) and callable(kind):
        return _as_dataclass(value, kind)
    raise Damaged


def _finite_number(value: Any) -> Any:
    if type(value) not in (int, float) or not abs(value) < 1e12:
        raise Damaged
    return value


def _as_dataclass(value: dict[str, Any], kind: Any) -> Any:
    kinds, required = _field_types(kind)
    if unknown_or_missing := (value.keys() - kinds.keys()) | (required - value.keys()):
        raise Damaged(shown_key(min(unknown_or_missing)))
    record = kind(**{key: _shaped_at(key, item, kinds[key]) for key, item in value.items()})
    for name in getattr(kind, "ALWAYS_STORED", ()):
        if name not in value and (value or not getattr(kind, "MAY_BE_EMPTY", False)):
            raise Damaged(name)
    for name in record.damaged_fields() if hasattr(record, "damaged_fields") else ():
        raise Damaged(name)
    return record


def _shaped_at(key: object, value: Any, kind: Any) -> Any:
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
def _origin_and_arguments(kind: Any) -> tuple[Any, tuple[Any, ...]]:
    return get_origin(kind), get_args(kind)


@cache
def _field_types(kind: Any) -> tuple[dict[str, Any], set[str]]:
    required = {each.name for each in fields(kind) if each.default is MISSING and each.default_factory is MISSING}
    return get_type_hints(kind), required
