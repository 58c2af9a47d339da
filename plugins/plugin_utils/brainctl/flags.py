"""A brain's flags. Each setting of `Instance` gets one, whose form follows from its type and whose help is its doc."""

from __future__ import annotations

import argparse
import typing
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import partial
from typing import Any

from ...module_utils._base.errors import Fault, Refused, suggestion
from ...module_utils._settings.contract import Contract
from ...module_utils._settings.fields import Setting, settings_of, shown_key
from ...module_utils._settings.instance import REASONERS, Instance
from .variables import typed_value

_NO_FLAG = ("name", "state", "renamed_from")
SETTINGS = {setting.name: setting for setting in settings_of(Instance) if setting.name not in _NO_FLAG}
# The old tool's flags. Each `up` replaces these, and every other setting carries over.
REPLACED = (
    *("robot", "robot_id", "manifest", "secrets_file", "profile", "planner", "planner_model", "overrides"),
    *("models", "reasoners", "servers", "memory", "primary", "https", "https_port"),
)
_SPELLINGS = {"manifest": ("--robots-file", "--manifest"), "overrides": ("--set",), "servers": ("--server",)}
_MEMORY_FLAGS = {"--memory-admin": "admin", "--memory-scoped": "scoped", "--no-memory": "none"}


class _OneValue(argparse.Action):
    """Refuses a second flag that gives the same setting another value, where argparse would let the last one win."""

    def __call__(
        self, parser: argparse.ArgumentParser, args: argparse.Namespace, value: Any, flag: str | None = None
    ) -> None:
        _set_once(parser, args, self.dest, self.const if self.nargs == 0 else value, flag)


class _Switch(argparse.BooleanOptionalAction):
    def __call__(
        self, parser: argparse.ArgumentParser, args: argparse.Namespace, value: Any, flag: str | None = None
    ) -> None:
        _set_once(parser, args, self.dest, not str(flag).startswith("--no-"), flag)


def _set_once(
    parser: argparse.ArgumentParser, args: argparse.Namespace, key: str, value: Any, flag: str | None
) -> None:
    if getattr(args, key) not in (None, value):
        parser.error(f"{flag} disagrees with an earlier flag about {key}; give one of them")
    setattr(args, key, value)


def flag_of(key: str) -> str:
    return _SPELLINGS.get(key, (f"--{key.replace('_', '-')}",))[0]


def add_flags(parser: argparse.ArgumentParser) -> None:
    replaced = parser.add_argument_group("settings that each up replaces")
    carried = parser.add_argument_group("settings that carry over until they are given again")
    types = typing.get_type_hints(Instance)
    for key, setting in SETTINGS.items():
        form = _form(setting, types[key])
        text = setting.doc.replace("%", "%%")
        # An identity's fields are not declared as settings, and differ from the keys that people give.
        if keys := [field.name for group in _groups_in(types[key]) for field in fields(group) if field.metadata]:
            text += f" Keys: {', '.join(keys)}."
        if form.get("action") == "append":
            text += " Repeatable."
        if setting.default and isinstance(setting.default, str):
            text += f" Default: {setting.default}."
        group = replaced if key in REPLACED else carried
        group.add_argument(*_SPELLINGS.get(key, [flag_of(key)]), dest=key, help=text, **form)
    for flag, scope in _MEMORY_FLAGS.items():
        replaced.add_argument(flag, dest="memory", action=_OneValue, nargs=0, const=scope, help=f"--memory {scope}")
    for reasoner in REASONERS:
        flag, text = f"--no-{reasoner.replace('_', '-')}", f"--reasoners {reasoner}=false"
        replaced.add_argument(flag, dest="reasoners", action="append_const", const={reasoner: False}, help=text)
    replaced.add_argument("--overrides", dest="all_overrides", metavar="'K=V K=V'", help="Several --set at once.")
    replaced.add_argument("--servers-list", dest="all_servers", metavar="URL,URL", help="Several --server at once.")
    text = "Drop a setting that would carry over, such as limits or env.DEBUG. Repeatable."
    carried.add_argument("--unset", action="append", default=[], metavar="KEY", help=text)


def _groups_in(annotation: Any) -> list[Any]:
    return [each for each in (annotation, *typing.get_args(annotation)) if is_dataclass(each)]


def _form(setting: Setting, annotation: Any) -> dict[str, Any]:
    if annotation is bool:
        return {"action": _Switch}
    if _groups_in(annotation):
        return {"action": "append", "type": _record, "metavar": "KEY=VALUE,..."}
    if isinstance(setting.default, Mapping):
        return {"action": "append", "type": _pair, "metavar": "KEY=VALUE"}
    if isinstance(setting.default, tuple):
        return {"action": "append", "metavar": "VALUE"}
    return {
        "action": _OneValue,
        "type": partial(typed_value, setting),
        "metavar": setting.name.rpartition("_")[2].upper(),
    }


def _pair(word: str) -> dict[str, str]:
    key, equals, value = word.partition("=")
    # Hydra's "~key" removes a key, and needs no value.
    if not equals and not key.startswith("~"):
        raise argparse.ArgumentTypeError("must be KEY=VALUE")
    return {key: value}


def _record(word: str) -> list[tuple[str, object]]:
    pairs = (pair for part in word.split(",") for pair in _pair(part.strip()).items())
    return [(key, {"true": True, "false": False}.get(value, value)) for key, value in pairs]


def given_settings(args: argparse.Namespace, contract: Contract) -> dict[str, Any]:
    """The flags as the keys of an inventory's instance."""
    typed = {key: getattr(args, key) for key in SETTINGS}
    try:
        overrides = [_pair(word) for word in _split(args.all_overrides, contract.overrides_separator)]
    except argparse.ArgumentTypeError as error:
        raise Refused([Fault(args.name, "--overrides", f"each of its words {error}")]) from None
    typed["overrides"] = [*overrides, *(typed["overrides"] or ())] or None
    typed["servers"] = [*_split(args.all_servers, contract.servers_separator), *(typed["servers"] or ())] or None
    return {key: _gathered(args.name, key, value) for key, value in typed.items() if value is not None}


def _split(text: str | None, separator: str) -> list[str]:
    return [part.strip() for part in (text or "").split(separator.strip() or None) if part.strip()]


def _gathered(name: str, key: str, value: Any) -> Any:
    """A repeated flag's values: one mapping of all its pairs, or, for a list, an entry for each use."""
    if not isinstance(value, list):
        return value
    if isinstance(SETTINGS[key].default, tuple):
        return [_mapping(name, key, each) if isinstance(each, list) else each for each in value]
    return _mapping(name, key, [pair for each in value for pair in (each.items() if isinstance(each, dict) else each)])


def _mapping(name: str, key: str, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for inner, value in pairs:
        if _as_typed(found.setdefault(inner, value)) != _as_typed(value):
            raise Refused([Fault(name, f"{key}.{shown_key(inner)}", "is given two different values; keep one")])
    return found


def _as_typed(value: object) -> object:
    """--no-planner gives False, and --reasoners planner=false gives text."""
    return str(value).lower() if isinstance(value, bool) else value


def merged(before: Mapping[str, Any], given: Mapping[str, Any], unset: list[str]) -> dict[str, Any]:
    """A brain's settings after an `up`. A mapping or a list that carries over is added to."""
    result = {key: value for key, value in before.items() if key in SETTINGS and key not in REPLACED}
    for key, _, inner in (word.partition(".") for word in unset):
        if (key := key.replace("-", "_")) not in SETTINGS:
            raise Refused([Fault("", "--unset", f"unknown setting; {suggestion(key, SETTINGS)}")])
        if not inner:
            result.pop(key, None)
        elif isinstance(result.get(key), Mapping):
            result[key] = {name: value for name, value in result[key].items() if name != inner}
            if not result[key]:
                del result[key]
        elif key in result:
            raise Refused([Fault("", "--unset", f"{key} has no keys to drop; unset it whole, and give what stays")])
    for key, value in given.items():
        if isinstance(value, Mapping):
            value = {**result.get(key, {}), **value}
        elif isinstance(value, list):
            value = [*(each for each in result.get(key, ()) if each not in value), *value]
        result[key] = value
    return result
