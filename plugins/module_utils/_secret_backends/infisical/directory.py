"""Read an organisation's projects and identities, and who owns each identity. Nothing here changes anything."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, fields
from itertools import count

from ..._base.errors import BrainError, suggestion
from ..._base.parallel import in_parallel
from ..._settings.identity import Identity
from ..interface import owner_of
from .client import ApiError, Client, Json

_PREFIX = "binabik."
_FORMAT = "1"
FOLDER = "/"
SECRETS = "/api/v3/secrets/raw"
_PAGE = 100
# A UUID or, for a project from before Infisical left MongoDB, 24 hex digits.
_PROJECT_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{24}", re.IGNORECASE)


@dataclass(frozen=True)
class Ownership:
    """What an identity's metadata records, so that any host's run can tell whose it is."""

    owner: str = ""
    instance: str = ""
    kind: str = ""
    robot: str = ""
    site: str = ""
    shared: str = ""
    project: str = ""
    # Set when the collection gave it the viewer role on the whole project.
    viewer: str = ""

    @classmethod
    def of(cls, identity: Identity, owner: str, project_id: str) -> Ownership:
        return cls(
            owner=owner_of(identity, owner),
            instance=identity.name if identity.kind == "brain" else "",
            kind=identity.kind,
            robot=identity.robot_id,
            site=identity.site_id,
            shared="yes" if identity.shared and identity.kind == "brain" else "",
            project=project_id,
            viewer="yes" if identity.isolation == "project" else "",
        )

    @classmethod
    def read(cls, name: str, metadata: Iterable[Json]) -> Ownership:
        values = {entry["key"]: entry["value"] for entry in metadata}
        if values.get(f"{_PREFIX}format", _FORMAT) != _FORMAT:
            raise BrainError(f"The identity {name} was made by a newer binabik.brain; upgrade the collection.")
        return cls(**{field.name: values.get(_PREFIX + field.name, "") for field in fields(cls)})

    def belong_to(self, identity: Identity, host: str) -> bool:
        return self.owner == owner_of(identity, host) and (identity.kind != "robot" or self.robot == identity.robot_id)

    def merged_into(self, metadata: Iterable[Json]) -> list[Json]:
        """An update replaces the whole list, so other people's entries are sent back with ours."""
        theirs = {entry["key"]: entry["value"] for entry in metadata if not entry["key"].startswith(_PREFIX)}
        ours = {_PREFIX + key: value for key, value in {"format": _FORMAT, **asdict(self)}.items() if value}
        return [{"key": key, "value": value} for key, value in {**theirs, **ours}.items()]


@dataclass(frozen=True)
class Project:
    id: str
    name: str
    organisation: str
    environments: Sequence[str]
    takes_privileges: bool

    def environment_problem(self, environment: str) -> str:
        if environment in self.environments:
            return ""
        return f"{self.name} has no environment {environment}; {suggestion(environment, self.environments)}"


@dataclass(frozen=True)
class MachineIdentity:
    """A machine identity, as its organisation has it."""

    id: str
    name: str
    organisation_role: str
    auth_methods: Sequence[str]
    locked: bool
    metadata: Sequence[Json]
    ownership: Ownership


def find_project(client: Client, name: str) -> Project | None:
    path = name if _PROJECT_ID.fullmatch(name) else f"slug/{name}"
    try:
        reply = client.find(f"read the project {name}", f"/api/v1/projects/{path}")
    except ApiError as error:
        if error.name == "ProjectMembershipNotFound":
            raise BrainError(f"The operator is not a member of the project {name}; add them as its admin.") from error
        raise
    if reply is None:
        return None
    project = reply.get("project", reply)
    environments = [environment["slug"] for environment in project["environments"]]
    # Servers from before privileges were retired do not have the flag.
    takes_privileges = project.get("isLegacyAdditionalPrivilegesEnabled") is not False
    return Project(project["id"], name, project["orgId"], environments, takes_privileges)


def project_slugs(client: Client) -> dict[str, str]:
    """By id, the projects of secrets that the caller is in."""
    projects = client.call("list projects", "GET", "/api/v1/projects")["projects"]
    return {one["id"]: one["slug"] for one in projects if one.get("type", "secret-manager") == "secret-manager"}


def can_be_created(name: str) -> bool:
    return bool(re.fullmatch(r"(?=.{5,36}$)[a-z0-9]+(-[a-z0-9]+)*", name)) and not _PROJECT_ID.fullmatch(name)


def identity_ids(client: Client, names: Sequence[str]) -> dict[str, list[str]]:
    """The ids that bear each name, oldest first: Infisical does not keep names unique."""
    query = {"search": {"name": {"$in": list(names)}}}
    rows = _pages(client, "search identities", "POST", "/api/v1/identities/search", "identities", query)
    found: dict[str, list[str]] = {name: [] for name in names}
    for row in sorted(rows, key=lambda row: (row.get("createdAt", ""), row["identity"]["id"])):
        found.get(row["identity"]["name"], []).append(row["identity"]["id"])
    return found


def read_identity(client: Client, identity_id: str) -> MachineIdentity | None:
    reply = client.find(f"read the identity {identity_id}", f"/api/v1/identities/{identity_id}")
    if reply is None:
        return None
    membership = reply["identity"]
    identity, metadata = membership["identity"], membership.get("metadata") or []
    return MachineIdentity(
        id=identity_id,
        name=client.redactor.scrub(identity["name"]),
        organisation_role=membership["role"],
        auth_methods=identity.get("authMethods") or [],
        locked=bool(identity.get("activeLockoutAuthMethods")),
        metadata=metadata,
        ownership=Ownership.read(identity["name"], metadata),
    )


def role_slugs(membership: Json) -> list[str]:
    return [role.get("customRoleSlug") or role["role"] for role in membership["roles"]]


def managed_members(
    client: Client, project: Project, *, role: str = "", but: Iterable[str] = ()
) -> list[MachineIdentity]:
    """The collection's identities in a project, from whichever host, with the given role if one is named."""
    path, skipped = f"/api/v1/projects/{project.id}/memberships/identities", set(but)
    rows = _pages(client, f"list the members of {project.name}", "GET", path, "identityMemberships", {})
    ids = [row["identity"]["id"] for row in rows if row["identity"]["name"] not in skipped and _holds(row, role)]
    records = in_parallel(lambda identity_id: read_identity(client, identity_id), ids)
    return [record for record in records if record and record.ownership.owner]


def _holds(membership: Json, role: str) -> bool:
    return not role or role in role_slugs(membership)


def secret_names(client: Client, project_id: str, environment: str) -> list[tuple[str, str]]:
    """The folder and name of each secret that the caller can see in an environment."""
    return sorted(secret_versions(client, project_id, environment))


def secret_versions(client: Client, project_id: str, environment: str) -> dict[tuple[str, str], str]:
    """By folder and name, a text that changes whenever the secret is written."""
    query = {**folder_of(project_id, environment), "recursive": "true", "viewSecretValue": "false"}
    rows = client.call("list secrets", "GET", SECRETS, {**query, "expandSecretReferences": "false"})["secrets"]
    return {(row.get("secretPath") or FOLDER, row["secretKey"]): f"{row['version']}@{row['id']}" for row in rows}


def folder_of(project_id: str, environment: str) -> Json:
    return {"workspaceId": project_id, "environment": environment, "secretPath": FOLDER}


def _pages(client: Client, doing: str, method: str, path: str, key: str, data: Json) -> Iterator[Json]:
    for offset in count(0, _PAGE):
        rows = client.call(doing, method, path, {**data, "limit": _PAGE, "offset": offset})[key]
        yield from rows
        if len(rows) < _PAGE:
            return
