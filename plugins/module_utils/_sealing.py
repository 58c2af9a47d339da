"""Carry options that may hold secrets from an action plugin to its module as one opaque value.

Ansible masks every no_log string wherever it appears in a result, so a secret such as "1" would corrupt ports and
names. One encoded no_log value keeps secrets out of -vvv and the host's syslog without that damage. It is an encoding,
not encryption: the connection protects it in transit.
"""

from __future__ import annotations

import base64
import json
from collections.abc import Mapping
from typing import Any

SEALED_OPTION = {"sealed": {"type": "str", "no_log": True}}


def seal(values: Mapping[str, Any]) -> str:
    return base64.b64encode(json.dumps(values).encode()).decode()


def unseal(params: Mapping[str, Any]) -> dict[str, Any]:
    """A module's parameters, with the sealed ones back in their places."""
    opened = json.loads(base64.b64decode(params["sealed"])) if params.get("sealed") else {}
    return {**{name: value for name, value in params.items() if name != "sealed"}, **opened}
