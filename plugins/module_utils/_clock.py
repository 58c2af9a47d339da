"""Time stamps in UTC, as Docker, the stores and our own records write them."""

from __future__ import annotations

from datetime import datetime

DAY = 86400


def epoch(stamp: str) -> float:
    """Seconds since the epoch. Python 3.10 reads neither a Z nor Docker's nanoseconds."""
    whole, _, fraction = stamp.removesuffix("Z").partition(".")
    return datetime.fromisoformat(f"{whole}+00:00").timestamp() + float(f"0.{fraction or 0}")
