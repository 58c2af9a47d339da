"""Universal Auth: an identity's client id and client secrets, and their entries in a secrets file."""

from __future__ import annotations

import re
from collections.abc import Mapping
from time import time

from ..._base.clock import epoch
from ..._base.errors import BrainError
from ..interface import Account, Credential, CredentialInfo, CredentialRefused
from .client import ApiError, Client, Json, create

UNIVERSAL_AUTH = "universal-auth"
CLIENT_ID = "INFISICAL_CLIENT_ID"
CLIENT_SECRET = "INFISICAL_CLIENT_SECRET"
# The server shows only four characters of a secret, which two secrets can share.
_SECRET_ID = "INFISICAL_CLIENT_SECRET_ID"
# An older server honours a token until it expires, even once its client secret is revoked.
_LIFETIMES = {"accessTokenTTL": 3600, "accessTokenMaxTTL": 3600}
_DEFAULT_TOKEN_SECONDS = 30 * 86400


def _path(identity_id: str) -> str:
    return f"/api/v1/auth/universal-auth/identities/{identity_id}"


def attach(client: Client, identity_id: str) -> None:
    # Lockout cannot help a 256-bit secret, and would let whoever holds a revoked one shut out the brain with the new.
    doing, body = "turn on Universal Auth", {"lockoutEnabled": False, **_LIFETIMES}
    create(client, doing, _path(identity_id), body, lambda: client.find(doing, _path(identity_id)))


def auth_details(client: Client, identity_id: str) -> dict[str, str]:
    """The client id and, if its tokens have the server's long default lifetime, `long_tokens`."""
    auth = client.call("read Universal Auth", "GET", _path(identity_id))["identityUniversalAuth"]
    is_default = int(auth.get("accessTokenTTL") or 0) == _DEFAULT_TOKEN_SECONDS
    return {"client_id": str(auth["clientId"]), **({"long_tokens": "yes"} if is_default else {})}


def shorten_tokens(client: Client, identity_id: str) -> None:
    client.call("shorten the lifetime of tokens", "PATCH", _path(identity_id), _LIFETIMES)


def listed(client: Client, identity_id: str) -> list[Json]:
    rows = client.call("list client secrets", "GET", f"{_path(identity_id)}/client-secrets")["clientSecretData"]
    return sorted((row for row in rows if not row.get("isClientSecretRevoked")), key=lambda row: row["createdAt"])


def describe(row: Json) -> CredentialInfo:
    """A secret that has expired or is used up stays listed until a login trips over it."""
    created = epoch(row["createdAt"])
    lifetime, limit = int(row.get("clientSecretTTL") or 0), int(row.get("clientSecretNumUsesLimit") or 0)
    expires = created + lifetime if lifetime else None
    spent = 0 < limit <= int(row.get("clientSecretNumUses") or 0)
    return CredentialInfo(row["id"], created, expires, disabled=spent or (expires is not None and expires <= time()))


def prefixes(rows: list[Json]) -> dict[str, str]:
    """For an account's details: they let a secret be matched to the server's list with no login."""
    return {f"prefix:{row['id']}": row["clientSecretPrefix"] for row in rows}


def mint(client: Client, account: Account) -> Credential:
    doing, path = f"create a client secret for {account.identity.account}", f"{_path(account.id)}/client-secrets"
    body = {"description": f"binabik.brain on {account.owner}", "numUsesLimit": 0, "ttl": 0}
    reply = client.once_visible(lambda: client.call(doing, "POST", path, body, once=True))
    return _credential(account, reply["clientSecretData"]["id"], reply["clientSecret"])


def recognise(account: Account, entries: Mapping[str, str]) -> Credential | None:
    secret = entries.get(CLIENT_SECRET, "").strip()
    if not secret or entries.get(CLIENT_ID, "").strip() != account.details.get("client_id"):
        return None
    whole = re.fullmatch(r"[0-9a-f]{64}", secret)
    ids = [one.id for one in account.credentials if whole and account.details.get(f"prefix:{one.id}") == secret[:4]]
    if entries.get(_SECRET_ID) in ids:
        ids = [entries[_SECRET_ID]]
    return _credential(account, ids[0] if len(ids) == 1 else "", secret)


def _credential(account: Account, secret_id: str, secret: str) -> Credential:
    identity = account.identity
    entries = {
        "BINABIK_SECRETS_BACKEND": "infisical",
        "INFISICAL_URL": identity.url,
        "INFISICAL_PROJECT_ID": account.details["project_id"],
        "INFISICAL_ENVIRONMENT": identity.environment,
        CLIENT_ID: account.details["client_id"],
        CLIENT_SECRET: secret,
        _SECRET_ID: secret_id,
    }
    return Credential(secret_id, entries)


def log_in(operator: Client, account: Account, credential: Credential, *, fresh: bool = False) -> Client | None:
    """A session with the credential, or None if it is live but a login would use up one of its few uses.

    A secret that the server no longer lists is refused with no attempt, since failures count towards a lockout.
    """
    name = account.identity.account

    def find() -> Json | None:
        return next((row for row in listed(operator, account.id) if row["id"] == credential.id), None)

    row = operator.once_visible(find, bool) if fresh else find()
    if row is None or describe(row).disabled:
        raise CredentialRefused(f"The client secret of {name} was revoked, has expired, or is not one of its own.")
    if int(row.get("clientSecretNumUsesLimit") or 0):
        return None
    operator_auth = {"client_id": credential.entries[CLIENT_ID], "client_secret": credential.entries[CLIENT_SECRET]}
    session = Client(operator.url, operator_auth)
    try:
        session.log_in()
    except ApiError as error:
        if "temporarily locked" in error.reason and fresh:
            operator.call(f"clear the lockout of {name}", "POST", f"{_path(account.id)}/clear-lockouts")
            return log_in(operator, account, credential)
        if "temporarily locked" in error.reason:
            raise BrainError(f"{name} is locked out: something keeps logging in with an old secret.") from error
        # A 403 is about this machine's address, and says nothing of the secret.
        if error.status == 401:
            raise CredentialRefused(f"Infisical refuses the client secret of {name}: {error.reason}.") from error
        raise
    return session


def revoke(client: Client, account: Account, secret_id: str) -> None:
    doing = f"revoke a client secret of {account.identity.account}"
    client.discard(doing, "POST", f"{_path(account.id)}/client-secrets/{secret_id}/revoke")
