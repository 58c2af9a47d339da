"""Open the secret store that an identity or a secret lives in."""

from __future__ import annotations

from collections.abc import Mapping

from .interface import Location, SecretStore


def open_store(location: Location, operator_auth: Mapping[str, str]) -> SecretStore:
    """`operator_auth` has a `token` or, for Infisical, a client id and secret."""
    if location.store == "google":
        from .google.store import GoogleStore

        return GoogleStore(location, operator_auth)
    from .infisical.store import InfisicalStore

    return InfisicalStore(location, operator_auth)
