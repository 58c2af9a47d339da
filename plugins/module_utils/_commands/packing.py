"""The commands' files as one module argument, which is many times quicker than copying each."""

from __future__ import annotations

import base64
import json
import zlib
from collections.abc import Mapping


def pack(sources: Mapping[str, str]) -> str:
    return base64.b64encode(zlib.compress(json.dumps(sources).encode())).decode()


def unpack(bundle: str) -> dict[str, str]:
    return dict(json.loads(zlib.decompress(base64.b64decode(bundle))))
