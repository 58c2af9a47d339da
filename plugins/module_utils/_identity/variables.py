"""The `brain_*` variables that steer provisioning and rotation, beyond a host's own settings."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .._errors import Fault, Refused
from .._settings import values
from .._settings.fields import names_of, read_settings, setting
from .secrets import DEFAULT_GRACE_DAYS


@dataclass(frozen=True)
class Variables:
    identity_take_over: tuple[str, ...] = setting(values.names, "Instances whose account another host gives up.", tuple)
    store_grace_days: float = setting(values.number(0, 3650), "How long a replaced version lasts.", DEFAULT_GRACE_DAYS)
    rotate: tuple[str, ...] = setting(values.names, "What to rotate.", tuple)
    rotate_older_than: float = setting(values.number(0, 3650), "Rotate only credentials older than so many days.", 0)
    rotate_emergency: bool = setting(values.boolean, "Revoke first, and restart held brains too.", False)


VARIABLES = names_of(Variables)


def parse_variables(raw: Mapping[str, Any]) -> Variables:
    found, problems = read_settings(Variables, raw)
    if found.get("rotate_emergency") and found.get("rotate_older_than"):
        problems.append(("rotate_older_than", "cannot be used in an emergency; name the brains with brain_only"))
    if problems:
        raise Refused(Fault("", f"brain_{key}", problem) for key, problem in problems)
    return Variables(**found)
