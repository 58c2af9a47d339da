"""What a key can really do, found by using it. Every attempt aims at a secret that does not exist.

Google checks permission first, so NOT_FOUND means allowed and PERMISSION_DENIED means denied, and nothing is read or
written either way.
"""

from __future__ import annotations

import json
import uuid
from collections.abc import Sequence
from typing import Any

from ..._settings.identity import Identity, own_prefixes, prefix_of
from ..interface import Credential, CredentialRefused, Probe
from .calls import PROPAGATION, GoogleError, pauses
from .project import Project, key_client

_REFUSALS = {"UNAUTHENTICATED": "rejects the key", "PERMISSION_DENIED": "denies the key its own secrets"}
# While a change spreads, one of Google's servers may accept what the next refuses.
_HITS_IN_A_ROW = 3
_NEIGHBOURS = 3


def prove(project: Project, identity: Identity, credential: Credential, *, fresh: bool) -> None:
    request = _access(project, prefix_of("robot", identity.robot_id))
    waits, hits = pauses(PROPAGATION if fresh else 0), 0
    with _client(project, credential) as client:
        while hits < (_HITS_IN_A_ROW if fresh else 1):
            try:
                project.caller.find(f"use the key of {identity.account}", client.access_secret_version, request)
                hits += 1
            except GoogleError as error:
                if error.code not in _REFUSALS or _api_is_off(error):
                    raise
                if (pause := next(waits, None)) is None:
                    waited = f", even after {PROPAGATION / 60:.0f} minutes" if fresh else ""
                    raise CredentialRefused(f"Google {_REFUSALS[error.code]} ({credential.id}){waited}") from error
                hits = 0
                project.caller.waiter.wait(pause, "a new key or grant to spread through Google (up to 8 minutes)")


def probe(project: Project, identity: Identity, credential: Credential, others: Sequence[Identity]) -> list[Probe]:
    own, mine = prefix_of("robot", identity.robot_id), own_prefixes(identity.robot_id, identity.site_id)
    if credential.keyless:
        return [Probe("read own", f"{own}*", None, "a keyless credential can be tried only by the brain itself")]
    theirs = {prefix for other in others for prefix in own_prefixes(other.robot_id, other.site_id)}
    # Trying every pair would be quadratic. A loose prefix shows at the ids that begin with one's own.
    nearest = sorted(theirs - set(mine), key=lambda prefix: (not prefix.startswith(own[:-2]), prefix))[:_NEIGHBOURS]
    foreign = [*nearest, *own_prefixes("binabik-probe", "binabik-probe")]
    with _client(project, credential) as client:
        write = {"parent": _nowhere(project, own), "payload": {"data": b"probe"}}
        attempts = [
            *(("read own", prefix, client.access_secret_version, _access(project, prefix)) for prefix in mine),
            *(("read other", prefix, client.access_secret_version, _access(project, prefix)) for prefix in foreign),
            ("list", "", client.list_secrets, {"parent": project.path, "page_size": 1}),
            ("write", own, client.add_secret_version, write),
        ]
        return [_attempt(project, *attempt) for attempt in attempts]


def _attempt(project: Project, action: str, prefix: str, method: Any, request: object) -> Probe:
    try:
        project.caller.find(f"try to {action}", method, request)
    except GoogleError as error:
        if error.code == "UNAUTHENTICATED":
            return Probe(action, f"{prefix}*", False if action == "read own" else None, "Google rejects the key")
        denied = error.code == "PERMISSION_DENIED" and not _api_is_off(error)
        return Probe(action, f"{prefix}*", False if denied else None, "" if denied else str(error))
    return Probe(action, f"{prefix}*", True)


def _client(project: Project, credential: Credential) -> Any:
    try:
        return key_client(project.url, json.loads(credential.file))
    except ValueError:
        raise CredentialRefused(f"the file of key {credential.id} is damaged") from None


def _api_is_off(error: GoogleError) -> bool:
    return any(getattr(detail, "reason", "") == "SERVICE_DISABLED" for detail in error.details)


def _nowhere(project: Project, prefix: str) -> str:
    return f"{project.path}/secrets/{prefix}probe-{uuid.uuid4().hex}"


def _access(project: Project, prefix: str) -> dict[str, str]:
    return {"name": f"{_nowhere(project, prefix)}/versions/latest"}
