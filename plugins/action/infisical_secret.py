"""The controller's half of infisical_secret."""

from __future__ import annotations

from ..plugin_utils._sealed_secrets import SealedSecretsAction


class ActionModule(SealedSecretsAction):
    """Seals the secrets."""
