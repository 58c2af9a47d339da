"""Write a record of a run on the controller, for people who were not there: an audit's report, or a receipt."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..module_utils._base.errors import BrainError
from ._action import _operator
from .brainctl.parsers import _version


def signature() -> dict[str, str]:
    """Who ran this, and with which release."""
    return {"operator": _operator(), "version": _version()}


def write_record(path: Path, record: Mapping[str, Any]) -> None:
    """It holds no secret, but it says much about the hosts, so only its owner may read it."""
    try:
        with open(path, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            print(json.dumps(record, indent=2), file=file)
    except OSError as error:
        raise BrainError(f"cannot write {path}: {error.strerror}") from error
