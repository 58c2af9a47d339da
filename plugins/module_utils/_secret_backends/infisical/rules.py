"""The permission rules that confine an identity to its own secrets in a project that others share."""

from __future__ import annotations

import json
from collections.abc import Iterable

from ..._settings.identity import Identity, own_prefixes
from .client import Json

FOLDER = "/"
# Names with no double underscore. As a glob and not a deny rule, it grants nothing if a server misreads it, and the
# order of the rules does not matter.
_COMPANY_DEFAULTS = "!(*__*)"


def rules_for(identity: Identity) -> list[Json]:
    globs = [*(f"{prefix}*" for prefix in own_prefixes(identity.robot_id, identity.site_id)), _COMPANY_DEFAULTS]
    return [
        {
            "subject": "secrets",
            "action": ["describeSecret", "readValue"],
            "conditions": {
                "environment": {"$eq": identity.environment},
                "secretPath": {"$eq": FOLDER},
                "secretName": {"$glob": glob},
            },
        }
        for glob in globs
    ]


def same_rules(left: Iterable[Json], right: Iterable[Json]) -> bool:
    return set(map(_canonical, left)) == set(map(_canonical, right))


def _canonical(rule: Json) -> str:
    """Servers differ in whether one subject or action is a list, and in whether they spell out `inverted: false`."""
    names = [sorted([rule[key]] if isinstance(rule[key], str) else rule[key]) for key in ("subject", "action")]
    return json.dumps([names, bool(rule.get("inverted")), rule.get("conditions") or {}], sort_keys=True)
