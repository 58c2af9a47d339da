"""The options of a hold, as the module, its playbook and `brainctl hold` take them."""

from __future__ import annotations

import re
from dataclasses import dataclass

from . import values
from .fields import Invalid, accepts, setting

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_LONGEST = 90 * 86400
_LONGEST_REASON = 200


@accepts(type="string")
def duration(raw: object) -> int:
    """Seconds, from text such as 2h or 1h30m. A bare number is refused, since it could be in any unit."""
    text = str(raw).replace(" ", "").lower()
    if not re.fullmatch(r"([0-9]{1,7}(\.[0-9]{1,3})?[dhms]){1,4}", text):
        raise Invalid("must be a length of time with its unit, such as 45m, 2h, 1h30m or 3d")
    seconds = round(sum(float(count) * _UNITS[unit] for count, unit in re.findall(r"([0-9.]+)([dhms])", text)))
    if not 0 < seconds <= _LONGEST:
        raise Invalid("must be between 1s and 90d; for a lasting hold, set `hold: true` in the inventory")
    return seconds


@accepts(type="string")
def reason(raw: object) -> str:
    if len(text := values.text(raw)) > _LONGEST_REASON:
        raise Invalid(f"is over the limit of {_LONGEST_REASON} characters")
    return " ".join(text.split())


@dataclass(frozen=True)
class HoldOptions:
    """How long a brain or a host is held, and why."""

    PLAYBOOKS = ("hold",)

    hold_for: int = setting(duration, "How long the hold lasts, such as 45m, 2h or 3d. The default is 2h.", 7200)
    hold_reason: str = setting(reason, "Why. Every run shows it, with your name.", "")
