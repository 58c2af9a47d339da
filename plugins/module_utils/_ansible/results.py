"""The parts of a module's result that every module words alike."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._base.errors import BrainError, Refused


def failure(error: BrainError) -> dict[str, Any]:
    faults = {"faults": [str(fault) for fault in error.faults]} if isinstance(error, Refused) else {}
    return {"failed": True, "msg": str(error), **faults}


def failed_if(errors: Sequence[str]) -> dict[str, Any]:
    return {"failed": True, "msg": "\n".join(errors)} if errors else {}
