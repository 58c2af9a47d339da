"""Try what a brain's own credential can do. No request here can change anything, whatever its rights."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from urllib.parse import quote
from uuid import uuid4

from ..._settings.identity import Identity, may_read, prefix_of
from ..interface import Probe
from .client import ApiError, Client, Json, NoSuchRoute
from .directory import FOLDER, SECRETS, folder_of, secret_names

_ABSENT_KEY = "AUDIT_PROBE"


def run_probes(
    session: Client, identity: Identity, project_id: str, stored: Sequence[str], elsewhere: Mapping[str, str]
) -> Iterator[Probe]:
    """`stored` has the folder's names as the operator sees them; `elsewhere` has other projects by id."""
    own_prefix = prefix_of("robot", identity.robot_id)
    readable = [name for name in stored if may_read(name, identity.robot_id, identity.site_id)]
    own = next((name for name in readable if name.startswith(own_prefix)), next(iter(readable), ""))
    yield _read(session, "read own", project_id, identity.environment, own or own_prefix + _ABSENT_KEY)
    yield _read(session, "read own", project_id, identity.environment, _ABSENT_KEY)

    foreign = [name for name in stored if not may_read(name, identity.robot_id, identity.site_id)][:1]
    if identity.isolation != "project":
        foreign.append(prefix_of("robot", f"not-{identity.robot_id}") + _ABSENT_KEY)
    for name in foreign:
        yield _read(session, "read other", project_id, identity.environment, name)
    for other_id, slug in elsewhere.items():
        yield replace(
            _read(session, "read other", other_id, identity.environment, _ABSENT_KEY), target=f"project {slug}"
        )
    if not foreign and not elsewhere:
        yield Probe("read other", "", None, "there is no other project to try this on", skipped=True)

    yield _list(session, identity, project_id)
    yield _write(session, project_id, identity.environment, own)


def _read(session: Client, action: str, project_id: str, environment: str, name: str) -> Probe:
    """A different backend may serve each version of the API, and the worse answer counts."""
    query = {**folder_of(project_id, environment), "expandSecretReferences": "false"}
    found = _read_from(SECRETS, query, session, action, name)
    if found.allowed is (action == "read own"):
        with suppress(NoSuchRoute):
            return _read_from("/api/v4/secrets", {**query, "projectId": project_id}, session, action, name)
    return found


def _read_from(route: str, query: Json, session: Client, action: str, name: str) -> Probe:
    try:
        session.call(f"read {name}", "GET", f"{route}/{quote(name, safe='')}", query)
    except ApiError as error:
        # The server checks the right to a name before it looks for the secret, so a missing one proves as much.
        if error.status == 404 and error.name != "SecretPathNotFound":
            return Probe(action, name, True, "no such secret, but the name is open to it")
        return _refusal(action, name, error)
    return Probe(action, name, True)


def _list(session: Client, identity: Identity, project_id: str) -> Probe:
    """Whoever can read a secret can also see its name, so only other people's names count."""
    target = "names beyond its own"
    try:
        seen = secret_names(session, project_id, identity.environment)
    except ApiError as error:
        return _refusal("list", target, error)
    foreign = [
        name
        for folder, name in seen
        if not may_read(name, identity.robot_id, identity.site_id)
        or (folder != FOLDER and identity.isolation != "project")
    ]
    return Probe("list", target, bool(foreign), f"sees {len(foreign)}, such as {foreign[0]}" if foreign else "")


def _write(session: Client, project_id: str, environment: str, name: str) -> Probe:
    """The server looks a secret up before it checks the right to edit it, so this needs one that exists.

    The edit carries no value, and fails twice over once it is permitted: its tag does not exist, and its new name is
    taken.
    """
    if not name:
        return Probe("write", "", None, "it has no secret to try this on yet", skipped=True)
    body = {**folder_of(project_id, environment), "newSecretName": name, "tagIds": [str(uuid4())]}
    try:
        session.call(f"test the right to edit {name}", "PATCH", f"{SECRETS}/{quote(name, safe='')}", body)
    except ApiError as error:
        if "Tag not found" not in error.reason and "already exists" not in error.reason:
            return _refusal("write", name, error)
    return Probe("write", name, True)


def _refusal(action: str, target: str, error: ApiError) -> Probe:
    denied = error.status == 403 and error.name != "TokenError"
    return Probe(action, target, False if denied else None, "" if denied else error.reason)
