"""Open the store that an identity or a secret lives in."""

from __future__ import annotations

from collections.abc import Mapping

from .interface import Location, SecretStore


def open_store(location: Location, authority: Mapping[str, str]) -> SecretStore:
    """`authority` is the operator's, for this kind of store: `token` or, for Infisical, a client id and secret."""
    if location.store == "google":
        from .google.store import GoogleStore

        return GoogleStore(location, authority)
    from .infisical.store import InfisicalStore

    return InfisicalStore(location, authority)
