"""The `brain_*` variables that steer provisioning and rotation, and the kinds of secret that can be rotated."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .._base.errors import Fault, Refused
from . import values
from .fields import names_of, read_settings, setting

HOST_SECRET_VARIABLES = {
    "operator_key": "OPERATOR_KEY",
    "admin_secret": "ADMIN_SECRET_KEY",
    "event_secret": "RVC_EVENT_SECRET",
    "usage_secret": "RVC_USAGE_SECRET",
    "memory_token": "MEMORY_TOKEN",
    "robot_memory_tokens": "MEMORY_ROBOT_TOKENS",
}
# Changes no secret: it only catches up the robots that earlier rotations left to do.
ROBOTS = "robots"
DEFAULT_GRACE_DAYS = 7
KINDS = (*HOST_SECRET_VARIABLES, ROBOTS)


@dataclass(frozen=True)
class RotationOptions:
    identity_take_over: tuple[str, ...] = setting(values.names, "Instances whose account another host gives up.", tuple)
    store_grace_days: float = setting(values.number(0, 3650), "How long a replaced version lasts.", DEFAULT_GRACE_DAYS)
    rotate: tuple[str, ...] = setting(values.names, "What to rotate.", tuple)
    rotate_older_than: float = setting(values.number(0, 3650), "Rotate only credentials older than so many days.", 0)
    rotate_emergency: bool = setting(values.boolean, "Revoke first, and restart held brains too.", False)


ROTATION_OPTIONS = names_of(RotationOptions)


def parse_rotation_options(raw: Mapping[str, Any]) -> RotationOptions:
    found, problems = read_settings(RotationOptions, raw)
    if found.get("rotate_emergency") and found.get("rotate_older_than"):
        problems.append(("rotate_older_than", "cannot be used in an emergency; name the brains with brain_only"))
    if problems:
        raise Refused(Fault("", f"brain_{key}", problem) for key, problem in problems)
    return RotationOptions(**found)
