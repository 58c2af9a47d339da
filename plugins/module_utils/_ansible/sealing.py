"""Carry secrets between an action plugin and its module as one opaque value, in both directions.

Ansible masks every no_log string wherever it appears in a result, so a secret such as "1" would corrupt ports and
names. One encoded no_log value keeps secrets out of -vvv and the host's syslog without that damage. A seal with no key
is only an encoding: the connection protects it in transit.
"""

from __future__ import annotations

import base64
import hashlib
import json
import os
from collections.abc import Mapping
from typing import Any

# Holds the key of a seal that had to be encrypted, because Ansible writes it to a file.
KEY_VARIABLE = "BINABIK_SEAL_KEY"


def seal(values: Mapping[str, Any], key: str = "") -> str:
    return mask_reply(values, key) if key else base64.b64encode(json.dumps(values).encode()).decode()


def unseal(params: Mapping[str, Any]) -> dict[str, Any]:
    """A module's parameters, with the sealed ones back in their places."""
    opened, key = {}, os.environ.pop(KEY_VARIABLE, "")
    if sealed := params.get("sealed"):
        opened = unmask_reply(sealed, key) if key else json.loads(base64.b64decode(sealed))
    return {**{name: value for name, value in params.items() if name != "sealed"}, **opened}


def mask_reply(reply: object, pad: str) -> str:
    """Encrypt with a random pad that is used once. At -vvv, Ansible's ssh plugin prints all that a module returns."""
    return base64.b64encode(_xor(json.dumps(reply).encode(), pad)).decode()


def unmask_reply(masked: str, pad: str) -> Any:
    return json.loads(_xor(base64.b64decode(masked), pad))


def _xor(data: bytes, pad: str) -> bytes:
    stream = hashlib.shake_256(pad.encode()).digest(len(data))
    return (int.from_bytes(data, "big") ^ int.from_bytes(stream, "big")).to_bytes(len(data), "big")
