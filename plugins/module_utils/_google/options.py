"""The options of both Google modules."""

from __future__ import annotations

GOOGLE_OPTIONS = {
    "project": {"type": "str", "required": True},
    "token": {"type": "str", "no_log": True},
    "quota_project": {"type": "str"},
    "url": {"type": "str"},
}
