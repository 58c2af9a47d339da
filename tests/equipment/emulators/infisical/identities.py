"""Routes for machine identities and Universal Auth."""

import re
import secrets
import time

from tests.equipment.emulators.infisical.model import (
    ClientSecret,
    Failure,
    MachineIdentity,
    UniversalAuth,
    found,
    iso,
    require,
)
from tests.equipment.emulators.infisical.routing import route

AUTH = "/api/v1/auth/universal-auth/identities/{id}"


def _managed(call, identity_id=None):
    if call.caller.role != "admin":
        raise Failure(403, "You are not allowed to manage identities")
    return identity_id and found(call.server.replicated(call.server.identities.get(identity_id)), "Identity")


def _membership(identity):
    """Its own id is the membership's, not the identity's."""
    methods = [*(["universal-auth"] if identity.auth else []), *identity.other_methods]
    return {
        "id": identity.membership_id,
        "role": identity.role,
        "createdAt": iso(identity.created),
        "identity": {"id": identity.id, "name": identity.name, "authMethods": methods},
    }


def _metadata(entries):
    require(all(entry["key"] and entry["value"] for entry in entries), "metadata", "Too small")
    return entries


@route("POST", "/api/v1/identities")
def create_identity(call):
    _managed(call)
    require(call.data.get("name"), "name")
    require(call.data.get("organizationId") == call.server.organisation, "organizationId")
    if call.server.plan == "free" and len(call.server.identities) >= 5:
        raise Failure(400, "Failed to create identity due to identity limit reached. Upgrade plan to create more.")
    role, metadata = call.data.get("role", "no-access"), _metadata(call.data.get("metadata", []))
    identity = MachineIdentity(call.data["name"], role, metadata)
    call.server.identities[identity.id] = call.server.lagging(identity)
    return {"identity": _membership(identity)["identity"]}


@route("POST", "/api/v1/identities/search")
def search_identities(call):
    _managed(call)
    names, limit, offset = call.data["search"]["name"]["$in"], call.data.get("limit", 50), call.data.get("offset", 0)
    require(names and all(re.fullmatch(r"[A-Za-z0-9 _-]+", name) for name in names), "search", "Invalid characters")
    require(limit <= 100, "limit", "Too big")
    named = [one for one in reversed(call.server.identities.values()) if one.name in names]
    rows = [_membership(one) for one in named if call.server.replicated(one)]
    return {"identities": rows[offset : offset + limit], "totalCount": len(rows)}


@route("GET", "/api/v1/identities/{id}")
def get_identity(call, identity_id):
    identity = _managed(call, identity_id)
    reply = {**_membership(identity), "metadata": [{"id": "0", **entry} for entry in identity.metadata]}
    if call.server.generation == "new":
        locked = identity.auth and identity.auth.locked_until > time.time()
        reply["identity"]["activeLockoutAuthMethods"] = ["universal-auth"] if locked else []
    return {"identity": reply}


@route("PATCH", "/api/v1/identities/{id}")
def update_identity(call, identity_id):
    identity = _managed(call, identity_id)
    identity.metadata = _metadata(call.data.get("metadata", identity.metadata))
    return {"identity": _membership(identity)["identity"]}


@route("DELETE", "/api/v1/identities/{id}")
def delete_identity(call, identity_id):
    identity = _managed(call, identity_id)
    if identity.protected:
        raise Failure(400, "Identity has delete protection")
    del call.server.identities[identity_id]
    for project in call.server.projects.values():
        project.members.pop(identity_id, None)
    return {"identity": _membership(identity)["identity"]}


def _auth(call, identity_id, status=400):
    auth = call.server.replicated(_managed(call, identity_id).auth)
    if auth is None:
        raise Failure(status, "The identity does not have universal auth")
    return auth


@route("POST", AUTH)
def attach_auth(call, identity_id):
    identity = _managed(call, identity_id)
    if identity.auth:
        raise Failure(400, "Failed to add universal auth to already configured identity")
    identity.auth = call.server.lagging(UniversalAuth(lockout=call.data.get("lockoutEnabled", True)))
    return _with_lifetimes(call, identity.auth)


@route("PATCH", AUTH)
def update_auth(call, identity_id):
    return _with_lifetimes(call, _auth(call, identity_id))


def _with_lifetimes(call, auth):
    ttl, longest = (
        call.data.get("accessTokenTTL", auth.token_ttl),
        call.data.get("accessTokenMaxTTL", auth.token_max_ttl),
    )
    if 0 < longest < ttl:
        raise Failure(400, "Access token TTL cannot be greater than max TTL")
    auth.token_ttl, auth.token_max_ttl = ttl, longest
    lifetimes = {"accessTokenTTL": ttl, "accessTokenMaxTTL": longest}
    return {"identityUniversalAuth": {"clientId": auth.client_id, "lockoutEnabled": auth.lockout, **lifetimes}}


@route("GET", AUTH)
def get_auth(call, identity_id):
    auth = _auth(call, identity_id, 404 if call.server.generation == "new" else 400)
    return _with_lifetimes(call, auth)


def _secret_data(secret):
    return {
        "id": secret.id,
        "description": secret.description,
        "clientSecretPrefix": secret.value[:4],
        "clientSecretNumUses": secret.uses,
        "clientSecretNumUsesLimit": secret.uses_limit,
        "clientSecretTTL": secret.ttl,
        "isClientSecretRevoked": secret.revoked,
        "createdAt": iso(secret.created),
    }


@route("POST", AUTH + "/client-secrets")
def create_client_secret(call, identity_id):
    terms = call.data.get("description", ""), call.data.get("ttl", 0), call.data.get("numUsesLimit", 0)
    secret = ClientSecret(secrets.token_hex(32), *terms)
    _auth(call, identity_id).secrets.append(call.server.lagging(secret))
    return {"clientSecret": secret.value, "clientSecretData": _secret_data(secret)}


@route("GET", AUTH + "/client-secrets")
def list_client_secrets(call, identity_id):
    return {"clientSecretData": [*map(_secret_data, filter(call.server.replicated, _auth(call, identity_id).live))]}


@route("POST", AUTH + "/client-secrets/{secret}/revoke")
def revoke_client_secret(call, identity_id, secret_id):
    secret = found(
        next((one for one in _auth(call, identity_id).secrets if one.id == secret_id), None), "Client secret"
    )
    secret.revoked = True
    return {"clientSecretData": _secret_data(secret)}


@route("POST", AUTH + "/clear-lockouts")
def clear_lockouts(call, identity_id):
    auth = _auth(call, identity_id)
    auth.failures = auth.locked_until = 0
    return {"deleted": 1}


@route("POST", "/api/v1/auth/universal-auth/login")
def log_in(call):
    require(call.data.get("clientId") and call.data.get("clientSecret"), "clientId")
    client_id, value = call.data["clientId"].strip(), call.data["clientSecret"].strip()
    identity = next(
        (one for one in call.server.identities.values() if one.auth and one.auth.client_id == client_id), None
    )
    try:
        secret = _accepted(identity and identity.auth, value)
    except Failure:
        call.server.failed_logins += 1
        raise
    secret.uses += 1
    identity.auth.failures = 0
    token = call.server.issue_token(identity, secret)
    lifetimes = {"expiresIn": identity.auth.token_ttl, "accessTokenMaxTTL": identity.auth.token_max_ttl}
    return {"accessToken": token, **lifetimes, "tokenType": "Bearer"}


def _accepted(auth, value):
    now = time.time()
    if auth and auth.locked_until > now:
        raise Failure(401, "This identity auth method is temporarily locked, please try again later")
    secret = auth and next((one for one in auth.live if one.value == value), None)
    if not secret:
        if auth and auth.lockout:
            auth.failures = auth.failures + 1 if now - auth.last_failure < 30 else 1
            auth.last_failure = now
            auth.locked_until = now + 300 if auth.failures >= 3 else 0
        raise Failure(401, "Invalid credentials")
    if secret.ttl and secret.created + secret.ttl < now:
        secret.revoked = True
        raise Failure(401, "Access denied due to expired client secret")
    if 0 < secret.uses_limit <= secret.uses:
        secret.revoked = True
        raise Failure(401, "Access denied due to client secret usage limit reached")
    return secret
