"""Phrases that reports share."""

from __future__ import annotations


def name_some(names: list[str], most: int = 12) -> str:
    names = list(dict.fromkeys(filter(None, names)))
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
