"""The variables that steer a whole run, and a list of all variables. Only the controller uses this."""

from __future__ import annotations

import pkgutil
from dataclasses import dataclass
from importlib import import_module

from . import values
from .fields import Invalid, Setting, accepts, setting, settings_of, word_of
from .host import Host

_DEPLOYING = ("site", "update", "rollback", "restore", "rotate", "adopt", "clean", "move", "offboard")


@accepts(type=["integer", "string", "array"])
def _batches(raw: object) -> tuple[str, ...]:
    sizes = tuple(map(word_of, raw if isinstance(raw, list) else [raw]))
    if not sizes or not all(size.removesuffix("%").isdecimal() for size in sizes):
        raise Invalid("must be a number of hosts, a percentage, or a list of those, such as [1, 25%]")
    return sizes


@dataclass(frozen=True)
class RunOptions:
    """How a run treats its hosts."""

    PLAYBOOKS = ("site", "update")

    batch: tuple[str, ...] = setting(
        _batches, "How many hosts get a new image at once, as for Ansible's `serial`.", ("1",)
    )
    fail_on_changes: bool = setting(values.boolean, "With `--check`, fail each host that has changes pending.", False)
    allow_older: bool = setting(
        values.boolean,
        "Change a host although this checkout of the inventory lacks the commit that was deployed last.",
        False,
        playbooks=_DEPLOYING,
    )


@dataclass(frozen=True)
class HostRoleOptions:
    """The role `host`, which prepares a machine."""

    PREFIX = "host_"
    PLAYBOOKS = ("site", "restore", "move")

    packages: tuple[str, ...] = setting(values.list_of(values.text), "Further packages to install.", tuple)
    directories: bool = setting(
        values.boolean, "Whether to create the directories. Turn it off to get only an engine and access to it.", True
    )


def sections() -> list[type]:
    """`Host`, and each class in this package that names the PLAYBOOKS that read it."""
    found: list[type] = [Host]
    for each in pkgutil.iter_modules(import_module(str(__package__)).__path__):
        module = import_module(f"{__package__}.{each.name}")
        classes = (value for value in vars(module).values() if isinstance(value, type))
        found += [one for one in classes if one.__module__ == module.__name__ and hasattr(one, "PLAYBOOKS")]
    return list(dict.fromkeys(found))


def known_variables() -> dict[str, Setting]:
    return {each.variable: each for section in sections() for each in settings_of(section)}
