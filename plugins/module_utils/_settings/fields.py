"""Declare a setting once, as a dataclass field. Validation, module options, flags and reference docs follow from it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sized
from dataclasses import MISSING, field, fields
from typing import Any, NamedTuple, TypeVar

from .._base.errors import Fault, Refused, suggestion

T = TypeVar("T")
Problems = list[tuple[str, str]]
MAX_ITEMS = 1000


class Invalid(Exception):
    """What is wrong with a value, as (key within the value, problem) pairs."""

    def __init__(self, problem: str | Problems) -> None:
        super().__init__(problem)
        self.problems = [("", problem)] if isinstance(problem, str) else problem

    def __str__(self) -> str:
        return "; ".join(" ".join(filter(None, problem)) for problem in self.problems)

    def under(self, key: object) -> Problems:
        return [(f"{key}.{inner}" if inner else str(key), problem) for inner, problem in self.problems]


def shown_key(key: object) -> str:
    """A refused key as it may be printed. It is cut short, since "KEY=value" typed as a key holds the value too."""
    return re.sub(r"(?s)[=:\s].*|(?<=.{80}).+", "...", word_of(key) if isinstance(key, int) else str(key), count=1)


def word_of(raw: object) -> str:
    """A number, a boolean or a short string as text, and "" for anything else."""
    if isinstance(raw, str):
        return str(raw) if len(raw) <= 64 else ""
    if isinstance(raw, int):
        return str(raw) if raw.bit_length() <= 200 else ""  # Python refuses to print a huge number.
    return str(raw) if isinstance(raw, float) else ""


def check_count(entries: Sized) -> None:
    if len(entries) > MAX_ITEMS:
        raise Invalid(f"has more than the limit of {MAX_ITEMS} entries")


def accepts(**schema: Any) -> Callable[[T], T]:
    """Say in JSON Schema's keywords what a parser accepts, for editors. A parser may stand in for a nested schema."""

    def attach(parser: T) -> T:
        vars(parser)["schema"] = schema
        return parser

    return attach


class Setting(NamedTuple):
    name: str
    parse: Callable[[object], Any]
    doc: str
    default: Any
    # The Ansible variable that sets it, unless its section is nested in another.
    variable: str
    # The playbooks that read it. Empty means all of them.
    playbooks: tuple[str, ...]
    # False for a list or a mapping.
    is_scalar: bool


def setting(
    parse: Callable[[object], Any],
    doc: str,
    default: Any = None,
    *,
    variable: str = "",
    playbooks: tuple[str, ...] = (),
) -> Any:
    """A dataclass field that users can set. Pass `default=MISSING` to require it, or a class to build its default.

    Its variable is `brain_<name>`, and every playbook reads it. A section changes that for all its settings with the
    class attributes PREFIX and PLAYBOOKS, and one setting does so with `variable` and `playbooks`.
    """
    metadata = {"parse": parse, "doc": doc, "variable": variable, "playbooks": playbooks}
    if isinstance(default, type):
        return field(default_factory=default, metadata=metadata)
    return field(default=default, metadata=metadata)


def settings_of(section: Any) -> Iterator[Setting]:
    for item in fields(section):
        if given := item.metadata:
            default = item.default if item.default_factory is MISSING else item.default_factory()
            variable = given["variable"] or getattr(section, "PREFIX", "brain_") + item.name
            playbooks = given["playbooks"] or getattr(section, "PLAYBOOKS", ())
            is_scalar = str(item.type).partition(" ")[0] in ("str", "int", "float", "bool")
            yield Setting(item.name, given["parse"], given["doc"], default, variable, playbooks, is_scalar)


def read_settings(section: type, raw: Mapping[Any, object]) -> tuple[dict[str, Any], Problems]:
    """The values in `raw` that are valid for `section`, and a problem for each of the rest. Null means unset."""
    known = {item.name: item for item in fields(section) if item.metadata}
    values: dict[str, Any] = {}
    problems: Problems = []
    try:
        check_count(raw)
    except Invalid as invalid:
        return values, invalid.problems
    for key, value in raw.items():
        if key not in known:
            problems.append((shown_key(key), f"unknown key; {suggestion(shown_key(key), known)}"))
        elif value is not None:
            try:
                values[key] = known[key].metadata["parse"](value)
            except Invalid as invalid:
                problems += invalid.under(key)
    required = (name for name, item in known.items() if item.default is MISSING and item.default_factory is MISSING)
    problems += [(name, "is required") for name in required if raw.get(name) is None]
    return values, problems


def section_of(section: type[T]) -> Callable[[object], T]:
    """A parser for a nested mapping of settings."""

    @accepts(type="object", section=section)
    def parse(raw: object) -> T:
        if not isinstance(raw, Mapping):
            raise Invalid(f"must be a mapping with keys from {', '.join(names_of(section))}")
        values, problems = read_settings(section, raw)
        if problems:
            raise Invalid(problems)
        return section(**values)

    return parse


def names_of(section: type) -> tuple[str, ...]:
    return tuple(each.name for each in settings_of(section))


def read_options(section: type[T], given: Mapping[str, Any]) -> T:
    """Parse the section's own keys in `given`, and ignore the rest. Raises `Refused`, naming each fault's variable."""
    variables = {each.name: each.variable for each in settings_of(section)}
    found, problems = read_settings(section, {name: given.get(name) for name in variables})
    if problems:
        keys = ((key.partition("."), problem) for key, problem in problems)
        raise Refused(Fault("", variables[name] + dot + inner, problem) for (name, dot, inner), problem in keys)
    return section(**found)


def read_value(parse: Callable[[object], T], raw: object, key: str) -> T:
    """For a value that belongs to no section. Raises `Refused`, naming it by `key`."""
    try:
        return parse(raw)
    except Invalid as invalid:
        raise Refused(faults_of("", invalid, key)) from None


def faults_of(subject: str, invalid: Invalid, key: str = "") -> list[Fault]:
    return [Fault(subject, *problem) for problem in (invalid.under(key) if key else invalid.problems)]
