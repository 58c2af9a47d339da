"""What an identity may read in a project: observe it, and plan the steps to the narrowest grant on offer."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from ..._base.errors import BrainError
from ..._base.steps import Step
from ..._settings.identity import Identity, own_prefixes
from .client import ApiError, Client, Json, create
from .directory import FOLDER, MachineIdentity, Project, role_slugs

# Company defaults are the names with no double underscore. The Node backend reads the first pattern that way. To the Go
# backend it matches nothing, so there they are the names that begin with a capital, less those that are denied.
_COMPANY_DEFAULTS = ("!(*__*)", "[A-Z]*")
# A denial wins over every other rule, so this must not match a robot's or a site's secret.
_DENIED = "[A-Z]*__*"
NO_ACCESS = "no-access"
VIEWER = "viewer"
_PRIVILEGES = "/api/v2/identity-project-additional-privilege"
_PRIVILEGE_SLUG = "binabik-own-secrets"
_PERMANENT = {"isTemporary": False}
OWN_PROJECT_ADVICE = (
    "give this robot a project of its own: set identity.isolation: project, and a new slug in identity.project"
)


def rules_for(identity: Identity) -> list[Json]:
    """The rules that confine an identity to its own secrets in a project that others share."""
    globs = [*(f"{prefix}*" for prefix in own_prefixes(identity.robot_id, identity.site_id)), *_COMPANY_DEFAULTS]
    return [
        {
            "subject": "secrets",
            "action": ["describeSecret", "readValue"],
            **({"inverted": True} if glob == _DENIED else {}),
            "conditions": {
                "environment": {"$eq": identity.environment},
                "secretPath": {"$eq": FOLDER},
                "secretName": {"$glob": glob},
            },
        }
        for glob in (*globs, _DENIED)
    ]


def same_rules(left: Iterable[Json], right: Iterable[Json]) -> bool:
    return set(map(_canonical, left)) == set(map(_canonical, right))


def _canonical(rule: Json) -> str:
    """Servers differ in whether one subject or action is a list, and in whether they spell out `inverted: false`."""
    names = [sorted([rule[key]] if isinstance(rule[key], str) else rule[key]) for key in ("subject", "action")]
    return json.dumps([names, bool(rule.get("inverted")), rule.get("conditions") or {}], sort_keys=True)


def role_slug(account: str) -> str:
    # Slugs are lower-case, and folding would give `Rap_1` and `rap-1` one role.
    return f"binabik-{hashlib.sha256(account.encode()).hexdigest()[:16]}"


@dataclass
class Grants:
    """One identity's grants as they were observed. `record` and `project` are filled in once they exist."""

    client: Client
    identity: Identity
    project: Project
    record: MachineIdentity | None
    memberships: dict[str, Json] = field(default_factory=dict)
    role: Json | None = None
    privilege: Json | None = None
    other_privileges: Sequence[str] = ()

    def observe(self) -> Grants:
        if self.record:
            path = f"/api/v1/identities/{self.record.id}/identity-memberships"
            rows = self.client.call(f"list the projects of {self.record.name}", "GET", path)["identityMemberships"]
            self.memberships = {row["project"]["id"]: row for row in rows}
        if self.project.id in self.memberships:
            self._observe_privileges()
        if self.project.id and (self.mechanism == "role" or self._slug in self._roles):
            self.role = self._find_role(self.project.id)
        return self

    @property
    def mechanism(self) -> str:
        """`auto` keeps what is in place, and never comes to `project`, which reads every secret there."""
        if self.identity.isolation != "auto":
            return self.identity.isolation
        if self.privilege or (self.project.takes_privileges and self._slug not in self._roles):
            return "privilege"
        return "role"

    def preparation(self) -> Iterator[Step]:
        """What goes before the identity is created, so that a plan without custom roles leaves nothing behind."""
        if self.mechanism == "role" and not self.role:
            yield Step(
                f"create a role for {self._account} to read {self._scope} (needs a paid plan)", self._create_role
            )

    def steps(self) -> Iterator[Step]:
        """Old grants go only after the new one is in place."""
        if self.mechanism == "role" and self.role and not self._is_right(self.role):
            yield Step(f"set the role of {self._account} to read {self._scope}", self._update_role)
        yield from self._membership_steps()
        if self.mechanism == "privilege" and not (self.privilege and self._is_right(self.privilege)):
            yield Step(f"let {self._account} read {self._scope}", self._write_privilege)
        if self.mechanism != "privilege" and self.privilege:
            yield Step(f"remove the old privilege of {self._account}", self._delete_privilege)
        if self.mechanism != "role" and self.role:
            yield Step(f"delete the old role of {self._account}", lambda: self._delete_role(self.project.id))
        if (former := self._former_project) in self.memberships:
            yield Step(f"remove {self._account} from its former project {former}", lambda: self.leave(former))

    def excess(self) -> Iterator[str]:
        """Grants that someone else gave it. They are reported, and left for that person to withdraw."""
        for slug in self._foreign_roles:
            yield f"has the extra role {slug} in project {self.project.name}"
        for slug in self.other_privileges:
            yield f"has the extra privilege {slug} in project {self.project.name}"
        for project_id, membership in self.memberships.items():
            if project_id not in (self.project.id, self._former_project):
                name = membership["project"].get("name", project_id)
                yield f"is also in project {name}, as {', '.join(role_slugs(membership))}"

    def leave(self, project_id: str) -> None:
        """Withdraw the membership, which takes its privileges along, and then the role."""
        if project_id in self.memberships:
            path = self._membership_path(project_id)
            try:
                self.client.call(f"remove {self._account} from its project", "DELETE", path)
            except ApiError as error:
                if error.status != 400 or self.client.find("read a membership", path):
                    raise
        self._delete_role(project_id)

    @property
    def _account(self) -> str:
        return self.identity.account

    @property
    def _id(self) -> str:
        return self.record.id if self.record else ""

    @property
    def _slug(self) -> str:
        return role_slug(self._account)

    @property
    def _scope(self) -> str:
        prefixes = ", ".join(f"{prefix}*" for prefix in own_prefixes(self.identity.robot_id, self.identity.site_id))
        return f"{prefixes} and the company defaults in {self.project.name}/{self.identity.environment}"

    @property
    def _roles(self) -> list[str]:
        membership = self.memberships.get(self.project.id)
        return role_slugs(membership) if membership else []

    @property
    def _wanted_role(self) -> str:
        return {"privilege": NO_ACCESS, "role": self._slug, "project": VIEWER}[self.mechanism]

    @property
    def _foreign_roles(self) -> list[str]:
        ours = {
            NO_ACCESS,
            self._slug,
            self._wanted_role,
            VIEWER if self.record and self.record.ownership.viewer else "",
        }
        return [slug for slug in self._roles if slug not in ours]

    @property
    def _former_project(self) -> str:
        recorded = self.record.ownership.project if self.record else ""
        return "" if recorded == self.project.id else recorded

    def _is_right(self, grant: Json) -> bool:
        return not grant.get("isTemporary") and same_rules(grant["permissions"], rules_for(self.identity))

    def _membership_path(self, project_id: str) -> str:
        return f"/api/v1/projects/{project_id}/memberships/identities/{self._id}"

    def _membership_steps(self) -> Iterator[Step]:
        wanted = [self._wanted_role, *self._foreign_roles]
        held = {"privilege": "with no role", "role": "with its own role", "project": "as viewer of all its secrets"}
        phrase = f"{self._account} in project {self.project.name} {held[self.mechanism]}"
        if self.project.id not in self.memberships:
            yield Step(f"put {phrase}", self._join)
        elif set(wanted) - {NO_ACCESS} != set(self._roles) - {NO_ACCESS}:
            yield Step(f"keep {phrase}", self._set_roles)

    def _join(self) -> None:
        path, body = self._membership_path(self.project.id), {"roles": [{"role": self._wanted_role, **_PERMANENT}]}
        doing = f"add {self._account} to {self.project.name}"
        create(self.client, doing, path, body, lambda: self.client.find(doing, path))

    def _set_roles(self) -> None:
        membership, foreign = self.memberships[self.project.id], self._foreign_roles
        # A temporary role that went back without its terms would become permanent.
        kept = [
            {key: value for key, value in role.items() if "emporary" in key and value is not None} | {"role": slug}
            for role, slug in zip(membership["roles"], role_slugs(membership), strict=True)
            if slug in foreign
        ]
        body = {"roles": [{"role": self._wanted_role, **_PERMANENT}, *kept]}
        self.client.call(f"set the role of {self._account}", "PATCH", self._membership_path(self.project.id), body)

    def _list_privileges(self) -> dict[str, str]:
        query = {"identityId": self._id, "projectId": self.project.id}
        reply = self.client.call(f"list the privileges of {self._account}", "GET", _PRIVILEGES, query)
        return {privilege["slug"]: privilege["id"] for privilege in reply["privileges"]}

    def _observe_privileges(self) -> None:
        ids = self._list_privileges()
        if ours := ids.pop(_PRIVILEGE_SLUG, None):
            self.privilege = self.client.call("read a privilege", "GET", f"{_PRIVILEGES}/{ours}")["privilege"]
        self.other_privileges = sorted(ids)

    def _write_privilege(self) -> None:
        doing = f"grant {self._account} its secrets"
        body = {"slug": _PRIVILEGE_SLUG, "permissions": rules_for(self.identity), "type": _PERMANENT}
        if self.privilege:
            self.client.call(doing, "PATCH", f"{_PRIVILEGES}/{self.privilege['id']}", body)
            return
        body |= {"identityId": self._id, "projectId": self.project.id}
        try:
            create(self.client, doing, _PRIVILEGES, body, lambda: _PRIVILEGE_SLUG in self._list_privileges())
        except ApiError as error:
            if "privileges are not available" not in error.reason:
                raise
            advice = f"It has no access. Set identity.isolation: role (a paid plan), or {OWN_PROJECT_ADVICE}."
            raise BrainError(f"{error} {advice}") from error

    def _delete_privilege(self) -> None:
        if self.privilege:
            self.client.discard("delete a privilege", "DELETE", f"{_PRIVILEGES}/{self.privilege['id']}")

    def _find_role(self, project_id: str) -> Json | None:
        reply = self.client.find("read a role", f"/api/v1/projects/{project_id}/roles/slug/{self._slug}")
        return reply and reply["role"]

    def _create_role(self) -> None:
        doing, path = f"create a role for {self._account}", f"/api/v1/projects/{self.project.id}/roles"
        body = {"slug": self._slug, "name": self._account, "permissions": rules_for(self.identity)}
        try:
            create(self.client, doing, path, body, lambda: self._find_role(self.project.id))
        except ApiError as error:
            if "plan RBAC restriction" not in error.reason:
                raise
            raise BrainError(
                f"{self.identity.name}: this Infisical plan has no custom roles, so it cannot confine {self._account} "
                f"to its own secrets in {self.project.name}. No access was granted. Upgrade, or {OWN_PROJECT_ADVICE}."
            ) from error

    def _update_role(self) -> None:
        if self.role:
            path = f"/api/v1/projects/{self.project.id}/roles/{self.role['id']}"
            self.client.call(
                f"update the role of {self._account}", "PATCH", path, {"permissions": rules_for(self.identity)}
            )

    def _delete_role(self, project_id: str) -> None:
        if role := self._find_role(project_id):
            self.client.discard("delete a role", "DELETE", f"/api/v1/projects/{project_id}/roles/{role['id']}")
