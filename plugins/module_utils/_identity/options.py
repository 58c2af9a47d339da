"""The options that the modules of both stores have."""

from __future__ import annotations

from .secrets import DEFAULT_GRACE_DAYS

IDENTITY_OPTIONS = {
    "identities": {"type": "list", "elements": "dict", "required": True},
    "key_dir": {"type": "path", "no_log": False},
    "owner": {"type": "str"},
    "take_over": {"type": "list", "elements": "str", "default": []},
    "rotate": {"type": "bool", "default": False},
}
SECRET_OPTIONS = {
    "secrets": {"type": "list", "elements": "dict", "no_log": True},
    "grace_days": {"type": "float", "default": DEFAULT_GRACE_DAYS},
    "overwrite": {"type": "bool", "default": False},
}
