"""The options of both Infisical modules. The aliases are the names in Infisical's own collection."""

from __future__ import annotations

INFISICAL_OPTIONS = {
    "url": {"type": "str", "required": True},
    "project": {"type": "str", "required": True, "aliases": ["project_id"]},
    "environment": {"type": "str", "default": "prod", "aliases": ["env_slug"]},
    "token": {"type": "str", "no_log": True},
    "client_id": {"type": "str", "aliases": ["universal_auth_client_id"]},
    "client_secret": {"type": "str", "no_log": True, "aliases": ["universal_auth_client_secret"]},
}
