"""The host's settings for a command: those that the last run stored, overridden by the shell's BRAIN_* variables."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ...module_utils._base.errors import Refused
from ...module_utils._operations.install.stamp import INSTALLED
from ...module_utils._settings import values
from ...module_utils._settings.fields import Invalid, Setting, settings_of
from ...module_utils._settings.host import Host, Memory
from ...module_utils._settings.validate import parse_host

# These say where the state is, so they cannot be read from it.
_LOCATION = ("user", "shared", "prefix")
# A host with no inventory remembers the other variables of its first command.
_FOR_ONE_RUN = (
    *("image", "memory.image", "stop_timeout", "ready_timeout", "lock_timeout"),
    *("wait_idle", "bake_time", "rehearse"),
)
# These give up a protection, so they are typed each time and never come from the shell.
_FLAGS_ONLY = ("allow_cutoff", "interrupt")


def _variables() -> dict[str, tuple[str, Setting]]:
    keyed = [(each.name, each) for each in settings_of(Host) if each.name not in _FLAGS_ONLY]
    keyed += [(f"memory.{each.name}", each) for each in settings_of(Memory)]
    types = {**Host.__annotations__, **{f"memory.{name}": kind for name, kind in Memory.__annotations__.items()}}
    return {
        key: ("BRAIN_ENV" if key == "env_file" else f"BRAIN_{key.replace('.', '_').upper()}", setting)
        for key, setting in keyed
        if types[key].partition(" ")[0] in ("str", "int", "float", "bool")
    }


# By dotted key: the variable and its setting. Every setting that is a single value has one.
VARIABLES = _variables()


def from_shell(environ: Mapping[str, str]) -> dict[str, object]:
    """Values by dotted key. As in a shell script, an empty variable is unset, except where empty means "none"."""
    given = {}
    for key, (variable, setting) in VARIABLES.items():
        if (value := environ.get(variable)) or (value == "" and key == "tailscale_socket"):
            given[key] = absolute(value) if setting.parse is values.absolute_path else typed_value(setting, value)
    return given


def typed_value(setting: Setting, word: str) -> object:
    """A number or a boolean as an inventory has it. A bad value stays, for the engine to report with all the others."""
    with suppress(Invalid):
        if isinstance(parsed := setting.parse(word), int | float):
            return parsed
    return word


def absolute(path: str) -> str:
    return path if path.startswith("~/") else os.path.abspath(path)  # noqa: PTH100 (it must not follow links)


def host_from(environ: Mapping[str, str], stored: Mapping[str, Any], **more: object) -> Host:
    """`stored` is the state's copy of the settings, which a new host lacks."""
    installed, given = json.loads(environ.get(INSTALLED) or "{}"), from_shell(environ)
    base = {**(stored or installed), **{key: installed[key] for key in _LOCATION if key in installed}}
    try:
        host = parse_host({**_overlaid(base, given), **more})
    except Refused as refusal:
        names = {f"brain_{key}": VARIABLES[key][0] for key in given}
        names.update({f"brain_{key}": f"--{key.replace('_', '-')}" for key in more.keys() - {"instances", "only"}})
        raise Refused(replace(fault, key=names.get(fault.key, fault.key)) for fault in refusal.faults) from None
    return replace(host, declared=_overlaid(base, {key: given[key] for key in given if key not in _FOR_ONE_RUN}))


def _overlaid(settings: Mapping[str, Any], given: Mapping[str, object]) -> dict[str, Any]:
    result = dict(settings)
    for key, value in given.items():
        section, _, inner = key.partition(".")
        result[section] = {**result.get(section, {}), inner: value} if inner else value
    return result
