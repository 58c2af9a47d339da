"""Time stamps in UTC, as Docker, the stores and our own records write them."""

from __future__ import annotations

import secrets
import time
from datetime import datetime

DAY = 86400


def epoch(stamp: str) -> float:
    """Seconds since the epoch. Python 3.10 reads neither a Z nor Docker's nanoseconds."""
    whole, _, fraction = stamp.removesuffix("Z").partition(".")
    return datetime.fromisoformat(f"{whole}+00:00").timestamp() + float(f"0.{fraction or 0}")


def is_time_stamp(text: str) -> bool:
    try:
        epoch(text)
    except (ValueError, OverflowError):
        return False
    return True


def now() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def now_for_names() -> str:
    return time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())


def unique_stamp(separator: str = "-") -> str:
    """Ends the name of a snapshot, or of data that is set aside. Such names sort by time."""
    return f"{now_for_names()}{separator}{secrets.token_hex(2)}"
