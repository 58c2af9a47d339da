"""A service account's keys, and what takes their place where keys are forbidden."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from ..._base.errors import BrainError
from ..._settings.environment import KEY_PATH
from ..._settings.identity import Identity
from ..interface import Credential, CredentialInfo, KeysForbidden
from .calls import GoogleError, not_visible_yet
from .policy import Policy
from .project import Project

TOKEN_CREATOR = "roles/iam.serviceAccountTokenCreator"
_BANS = {
    "constraints/iam.disableServiceAccountKeyCreation",
    "constraints/iam.managed.disableServiceAccountKeyCreation",
}
_MOST_KEYS = 10
_ENDLESS_YEAR = 9999


def listed(project: Project, identity: Identity) -> list[CredentialInfo]:
    reply = project.caller.call(
        f"list the keys of {identity.account}",
        project.clients.iam.list_service_account_keys,
        {"name": project.account_path(identity.account), "key_types": ["USER_MANAGED"]},
        lag=lambda error: error.code == "NOT_FOUND",
    )
    return [
        CredentialInfo(
            key.name.rpartition("/")[2],
            key.valid_after_time.timestamp(),
            key.valid_before_time.timestamp() if _expires(key) else None,
            key.disabled,
        )
        for key in reply.keys
    ]


def mint(project: Project, identity: Identity, *, is_new: bool) -> Credential:
    if identity.credential == "vm":
        return Credential("", _entries(project), keyless=True)
    try:
        key = project.caller.call(
            f"create a key for {identity.account}",
            project.clients.iam.create_service_account_key,
            {"name": project.account_path(identity.account)},
            repeatable=False,
            # For an older account a 403 is what it seems, and waiting would only hide it.
            lag=not_visible_yet if is_new else lambda error: error.code == "NOT_FOUND",
        )
    except GoogleError as error:
        if bans := error.constraints & _BANS:
            raise _impersonate(project, identity, min(bans)) from error
        full = error.code in ("FAILED_PRECONDITION", "RESOURCE_EXHAUSTED")
        if full and (count := len(listed(project, identity))) >= _MOST_KEYS:
            email = project.email(identity.account)
            raise BrainError(
                f"{email} has {count} keys, and Google allows {_MOST_KEYS}. Delete those that nobody uses: "
                f"gcloud iam service-accounts keys list --managed-by=user --iam-account={email}"
            ) from error
        raise
    return Credential(key.name.rpartition("/")[2], _entries(project), key.private_key_data.decode())


def change(project: Project, identity: Identity, verb: str, key_id: str) -> None:
    """Disable or delete a key. For one that is gone Google may answer 404 or 403, so the list has to tell."""
    method = getattr(project.clients.iam, f"{verb}_service_account_key")
    request = {"name": f"{project.account_path(identity.account)}/keys/{key_id}"}
    try:
        project.caller.find(f"{verb} key {key_id} of {identity.account}", method, request)
    except GoogleError as error:
        if error.code != "PERMISSION_DENIED" or any(key.id == key_id for key in listed(project, identity)):
            raise


def recognise(project: Project, identity: Identity, entries: Mapping[str, str], file: str) -> Credential | None:
    if identity.credential == "vm":
        in_place = _entries(project).items() <= entries.items() and not entries.get(KEY_PATH)
        return Credential("", _entries(project), keyless=True) if in_place else None
    import cryptography
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    # The full check of a key takes longer than a call to Google. Debian 12's release cannot skip it.
    can_skip = int(cryptography.__version__.partition(".")[0]) >= 39
    quick: dict[str, Any] = {"unsafe_skip_rsa_key_validation": True} if can_skip else {}
    email = project.email(identity.account)
    try:
        fields = json.loads(file)
        if fields["type"] == "impersonated_service_account":
            ours = fields["service_account_impersonation_url"].endswith(f"/{email}:generateAccessToken")
            return Credential("", _entries(project), file, keyless=True) if ours else None
        if fields["client_email"] != email or not fields["token_uri"] or not fields["private_key_id"].isalnum():
            return None
        load_pem_private_key(fields["private_key"].encode(), None, **quick)
    except (ValueError, KeyError, TypeError, AttributeError):
        return None
    return Credential(fields["private_key_id"], _entries(project), file)


def _expires(key: Any) -> bool:
    return bool(key.valid_before_time and key.valid_before_time.year < _ENDLESS_YEAR)


def _entries(project: Project) -> dict[str, str]:
    return {"BINABIK_SECRETS_BACKEND": "google", "GOOGLE_SECRETS_PROJECT": project.id}


def _impersonate(project: Project, identity: Identity, ban: str) -> KeysForbidden:
    email, member = project.email(identity.account), identity.impersonator
    message = f"organisation policy {ban} forbids keys for {email}"
    if not member:
        step = (
            "Set identity.impersonator (--impersonator) to a principal made for this brain alone, as user:EMAIL or "
            "serviceAccount:EMAIL: its login will be kept on the host. On a Google VM, set identity.credential: vm "
            "(--credential vm) instead."
        )
        return KeysForbidden(message, [step])
    changes: list[str] = []

    def grant(policy: Any) -> bool:
        plain = [one for one in policy.bindings if one.role == TOKEN_CREATOR and not one.condition.expression]
        if any(member.lower() == holder.lower() for binding in plain for holder in binding.members):
            return False
        (plain[0] if plain else policy.bindings.add(role=TOKEN_CREATOR)).members.append(member)
        changes[:] = [f"let {member} impersonate {email}"]
        return True

    Policy(project.caller, project.clients.iam, project.account_path(identity.account)).edit(grant, check=False)
    steps = [
        f"gcloud services enable iamcredentials.googleapis.com --project={project.id}",
        f"As {member}: gcloud auth application-default login --impersonate-service-account={email}",
    ]
    return KeysForbidden(message, steps, changes)
