"""Find the `brain_*` variables that a run would ignore, while people's own helper variables keep working."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from difflib import get_close_matches

from ..module_utils._base.errors import Fault
from ..module_utils._settings.fields import Setting
from ..module_utils._settings.variables import known_variables

_PREFIX = "brain_"


def names_in_templates(value: object, depth: int = 0) -> Iterator[str]:
    """Every word of every template in a host's raw variables. A variable that one of them names is in use."""
    if isinstance(value, str) and ("{{" in value or "{%" in value):
        yield from re.findall(r"\w+", value)
    elif isinstance(value, dict | list) and depth < 32:
        for inner in value.values() if isinstance(value, dict) else value:
            yield from names_in_templates(inner, depth + 1)


def _nearest(name: str, known: Collection[str], likeness: float) -> str | None:
    """The known name that this one is a slip of: very like it, or with the same letters in another order."""
    lowered = name.lower().replace("-", "_")
    same_letters = [each for each in known if sorted(each) == sorted(lowered)]
    return next(iter(same_letters or get_close_matches(lowered, known, 1, likeness)), None)


def misspelt(names: Iterable[str]) -> Iterator[Fault]:
    """An inventory also serves people's other playbooks, so only a near miss of one of ours is a fault there."""
    known = known_variables()
    ours = [each.removeprefix(_PREFIX) for each in known if each.startswith(_PREFIX)]
    for name in names:
        is_suspect = name.startswith(_PREFIX) and name not in known
        if is_suspect and (near := _nearest(name.removeprefix(_PREFIX), ours, 0.8)):
            yield Fault("", name, f"unknown variable; did you mean {_PREFIX}{near}?")


def ignored_arguments(typed: Collection[str], files: Iterable[Collection[str]], playbooks: set[str]) -> Iterator[Fault]:
    """`typed` are the names given with `-e` itself, and `files` those in each `-e @FILE`."""
    known = {name: each for name, each in known_variables().items() if name.startswith(_PREFIX)}
    for name in (name for name in typed if name not in known):
        if near := _nearest(name, known, 0.9) or (_PREFIX + name if _PREFIX + name in known else None):
            yield Fault("", name, f"unknown variable; did you mean {near}?")
        elif name.startswith(_PREFIX):
            yield Fault("", name, f"unknown variable, which no template in the inventory uses; {_hint(name, known)}")
    # A file that this run uses is a file of settings, which may well serve other playbooks too.
    unused_files = (names for names in files if not any(_reads(playbooks, known.get(name)) for name in names))
    for name in (*typed, *(name for names in unused_files for name in names)):
        if name in known and not _reads(playbooks, known[name]):
            readers, running = " and ".join(known[name].playbooks), " and ".join(sorted(playbooks))
            yield Fault("", name, f"is for {readers}, and {running} would ignore it; leave it out")


def _reads(playbooks: set[str], setting: Setting | None) -> bool:
    return setting is not None and (not setting.playbooks or not playbooks.isdisjoint(setting.playbooks))


def _hint(name: str, known: Mapping[str, Setting]) -> str:
    near = get_close_matches(name.removeprefix(_PREFIX), [each.removeprefix(_PREFIX) for each in known], 1)
    return f"did you mean {_PREFIX}{near[0]}?" if near else "docs/reference.md lists the known ones"
