"""What a key can really do, found by using it. No attempt changes a secret, and no value that is read is kept.

Google checks permission first, so for a secret that does not exist NOT_FOUND means allowed. Nothing says whether a
condition can cover such a secret at all, so PERMISSION_DENIED counts only for one that exists.
"""

from __future__ import annotations

import json
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from ..._base.errors import BrainError
from ..._settings.identity import Identity, may_read, own_prefixes, prefix_of
from ..interface import Credential, CredentialRefused, Probe
from .calls import PROPAGATION, GoogleError, pauses
from .project import Project, key_client
from .secrets import create_secret

_REFUSALS = {"UNAUTHENTICATED": "rejects the key", "PERMISSION_DENIED": "denies the key its own secrets"}
_SPREADING = "a new key or grant to spread through Google (up to 8 minutes)"
# While a change spreads, one of Google's servers may accept what the next refuses.
_HITS_IN_A_ROW = 3
_NEIGHBOURS = 3
_PROBE = "binabik-probe"


def prove(project: Project, identity: Identity, credential: Credential, *, fresh: bool) -> None:
    prefix = prefix_of("robot", identity.robot_id)
    secret_id = missing = _missing(prefix)
    waits, hits, has_looked = pauses(PROPAGATION if fresh else 0), 0, False
    with _client(project, credential) as client, ExitStack() as cleanup:
        while hits < (_HITS_IN_A_ROW if fresh else 1):
            try:
                _read(project, client, secret_id)
                hits += 1
            except GoogleError as error:
                if error.code not in _REFUSALS or _api_is_off(error):
                    raise
                hits = 0
                if error.code == "PERMISSION_DENIED" and not has_looked:
                    has_looked, existing = True, _existing(project, prefix)
                    if not (existing or fresh):
                        return  # The key signed in, and this run may write nothing to try its grant on.
                    secret_id = existing or cleanup.enter_context(_temporary_secret(project, identity)) or missing
                elif (pause := next(waits, None)) is not None:
                    project.caller.waiter.wait(pause, _SPREADING)
                else:
                    waited = f", even after {PROPAGATION / 60:.0f} minutes" if fresh else ""
                    raise CredentialRefused(f"Google {_REFUSALS[error.code]} ({credential.id}){waited}") from error


def await_withdrawal(project: Project, credential: Credential) -> None:
    """Wait until the old tool's grant stops working, or it would pass the proof of ours.

    It covers every name that begins with neither robot__ nor site__, and ours covers no other name with __.
    """
    with _client(project, credential) as client, suppress(GoogleError):
        for pause in pauses(PROPAGATION):
            _read(project, client, _missing(f"{_PROBE}__"))
            project.caller.waiter.wait(pause, _SPREADING)


def probe(project: Project, identity: Identity, credential: Credential, others: Sequence[Identity]) -> list[Probe]:
    own, mine = prefix_of("robot", identity.robot_id), own_prefixes(identity.robot_id, identity.site_id)
    if credential.keyless:
        detail = "a keyless credential can be tried only by the brain itself"
        return [Probe("read own", f"{own}*", None, detail, skipped=True)]
    theirs = {prefix for other in others for prefix in own_prefixes(other.robot_id, other.site_id)}
    # Trying every pair would be quadratic. A loose prefix shows at the ids that begin with one's own.
    nearest = sorted(theirs - set(mine), key=lambda prefix: (not prefix.startswith(own[:-2]), prefix))[:_NEIGHBOURS]
    stored = _stored_ids(project)
    foreign = [name for name in stored if not may_read(name, identity.robot_id, identity.site_id)][:1]
    with _client(project, credential) as client:

        def read(action: str, prefix: str) -> Probe:
            existing = _existing(project, prefix)
            found = _attempt(action, f"{prefix}*", _read, project, client, existing or _missing(prefix))
            if action == "read own" and found.allowed is False and not (existing or found.detail):
                return Probe(action, found.target, None, "it has no secret to try this on yet", skipped=True)
            return found

        listing = {"parent": project.path, "page_size": 1}
        return [
            *(read("read own", prefix) for prefix in mine),
            *(read("read other", prefix) for prefix in (*nearest, *own_prefixes(_PROBE, _PROBE))),
            *(_attempt("read other", name, _read, project, client, name) for name in foreign),
            _attempt("list", "*", project.caller.call, "try to list", client.list_secrets, listing),
            _probe_write(project, client, own),
        ]


def _probe_write(project: Project, client: Any, prefix: str) -> Probe:
    """Only a secret that does not exist is safe to write to. For one that does, Google is asked."""
    request = {"parent": project.secret_path(_missing(prefix)), "payload": {"data": b"probe"}}
    found = _attempt("write", f"{prefix}*", project.caller.find, "try to write", client.add_secret_version, request)
    if found.allowed is False and (existing := _existing(project, prefix)):
        question = {"resource": project.secret_path(existing), "permissions": ["secretmanager.versions.add"]}
        with suppress(GoogleError):
            if project.caller.call("ask for the right to write", client.test_iam_permissions, question).permissions:
                return Probe("write", existing, True)
    return found


def _attempt(action: str, target: str, call: Any, *arguments: object) -> Probe:
    try:
        call(*arguments)
    except GoogleError as error:
        if error.code == "UNAUTHENTICATED":
            return Probe(action, target, False if action == "read own" else None, "Google rejects the key")
        denied = error.code == "PERMISSION_DENIED" and not _api_is_off(error)
        return Probe(action, target, False if denied else None, "" if denied else str(error))
    return Probe(action, target, True)


def _read(project: Project, client: Any, secret_id: str) -> None:
    """Returns if the key has the right to read it, whether or not there is a value."""
    request = {"name": f"{project.secret_path(secret_id)}/versions/latest"}
    try:
        project.caller.find("read a secret with a brain's key", client.access_secret_version, request)
    except GoogleError as error:
        # That is how Google answers for a disabled version.
        if error.code != "FAILED_PRECONDITION":
            raise


@contextmanager
def _temporary_secret(project: Project, identity: Identity) -> Iterator[str]:
    """Its id, or nothing if the operator may not make one. The name is fixed, so a killed run's is used again."""
    secret_id = f"{prefix_of('robot', identity.robot_id)}{_PROBE}-{identity.account}"
    path, client, made = project.secret_path(secret_id), project.clients.secrets, ""
    with suppress(BrainError):
        create_secret(project, secret_id)
        project.caller.call("write a probe", client.add_secret_version, {"parent": path, "payload": {"data": b"probe"}})
        made = secret_id
    try:
        yield made
    finally:
        with suppress(BrainError):
            project.caller.find("delete a probe", client.delete_secret, {"name": path})


def _stored_ids(project: Project) -> list[str]:
    """An operator who only makes accounts may lack the right to list secrets."""
    with suppress(GoogleError):
        return [secret_id for secret_id in project.known_secret_ids if _PROBE not in secret_id]
    return []


def _existing(project: Project, prefix: str) -> str:
    return next((secret_id for secret_id in _stored_ids(project) if secret_id.startswith(prefix)), "")


def _missing(prefix: str) -> str:
    return f"{prefix}probe-{uuid.uuid4().hex}"


def _client(project: Project, credential: Credential) -> Any:
    try:
        return key_client(project.url, json.loads(credential.file))
    except ValueError:
        raise CredentialRefused(f"the file of key {credential.id} is damaged") from None


def _api_is_off(error: GoogleError) -> bool:
    return any(getattr(detail, "reason", "") == "SERVICE_DISABLED" for detail in error.details)
