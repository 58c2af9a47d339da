"""Routes for projects, memberships, custom roles and additional privileges."""

from tests.equipment.emulators.infisical.model import (
    BUILT_IN_ROLES,
    Failure,
    checked_rules,
    found,
    new_id,
    require,
    require_slug,
)
from tests.equipment.emulators.infisical.routing import route

MEMBER = "/api/v1/projects/{project}/memberships/identities/{id}"
ROLES = "/api/v1/projects/{project}/roles"
PRIVILEGES = "/api/v2/identity-project-additional-privilege"


def _administered(call, project_id):
    project = found(call.server.projects.get(project_id), "Project")
    project.require_admin(call.caller)
    return project


def _describe(call, project):
    project.rules_of(call.caller)
    flag = (
        {} if project.legacy_privileges is None else {"isLegacyAdditionalPrivilegesEnabled": project.legacy_privileges}
    )
    environments = [{"slug": slug, "name": slug} for slug in project.environments]
    return {
        "id": project.id,
        "slug": project.slug,
        "orgId": call.server.organisation,
        "environments": environments,
        **flag,
    }


@route("POST", "/api/v1/projects")
def create_project(call):
    require(0 < len(call.data.get("projectName", "")) <= 64, "projectName")
    require_slug(call.data.get("slug"), "slug", 5, 36)
    if call.server.project(call.data["slug"]):
        raise Failure(400, "A project with this slug already exists")
    return {"project": _describe(call, call.server.add_project(call.data["slug"]))}


@route("GET", "/api/v1/projects")
def list_projects(call):
    return {
        "projects": [_describe(call, one) for one in call.server.projects.values() if call.caller.id in one.members]
    }


@route("GET", "/api/v1/projects/slug/{slug}")
def get_project_by_slug(call, slug):
    require_slug(slug, "slug")
    return _describe(call, found(call.server.project(slug), "Project"))


@route("GET", "/api/v1/projects/{project}")
def get_project(call, project_id):
    return {"project": _describe(call, found(call.server.projects.get(project_id), "Project"))}


def _membership(call, project, identity_id):
    roles = [
        {**held, "role": "custom", "customRoleSlug": held["role"]} if held["role"] in project.roles else held
        for held in project.members[identity_id]
    ]
    identity = {"id": identity_id, "name": call.server.identities[identity_id].name}
    return {"id": new_id(), "roles": roles, "identity": identity, "project": {"id": project.id, "name": project.slug}}


def _require_custom_roles(call):
    if call.server.plan != "paid":
        raise Failure(400, "Failed to use custom role due to plan RBAC restriction. Upgrade to Infisical Enterprise.")


def _assign(call, project, identity_id):
    roles = call.data.get("roles") or [{"role": call.data.get("role", "no-access"), "isTemporary": False}]
    for held in roles:
        require(not held.get("isTemporary") or held.get("temporaryRange"), "temporaryRange")
        if held["role"] not in BUILT_IN_ROLES:
            _require_custom_roles(call)
            found(project.roles.get(held["role"]), "Custom role")
    project.members[identity_id] = roles
    return {"identityMembership": _membership(call, project, identity_id)}


def _with_member(call, project_id, identity_id, status=400):
    project = _administered(call, project_id)
    if identity_id not in project.members:
        raise Failure(status, "Identity doesn't have membership")
    return project


@route("POST", MEMBER)
def add_member(call, project_id, identity_id):
    project = _administered(call, project_id)
    found(call.server.identities.get(identity_id), "Identity")
    if identity_id in project.members:
        raise Failure(400, "Identity is already a member")
    return _assign(call, project, identity_id)


@route("GET", MEMBER)
def get_member(call, project_id, identity_id):
    return {"identityMembership": _membership(call, _with_member(call, project_id, identity_id, 404), identity_id)}


@route("PATCH", MEMBER)
def update_member(call, project_id, identity_id):
    require(call.data.get("roles"), "roles")
    return _assign(call, _with_member(call, project_id, identity_id), identity_id)


@route("DELETE", MEMBER)
def remove_member(call, project_id, identity_id):
    project = _with_member(call, project_id, identity_id)
    del project.members[identity_id]
    project.privileges = {key: one for key, one in project.privileges.items() if one["identityId"] != identity_id}
    return {"identityMembership": {"identityId": identity_id}}


@route("GET", "/api/v1/projects/{project}/memberships/identities")
def list_members(call, project_id):
    project, offset, limit = _administered(call, project_id), int(call.data["offset"]), int(call.data["limit"])
    require(limit <= 1000, "limit", "Too big")
    rows = [_membership(call, project, identity_id) for identity_id in project.members]
    return {"identityMemberships": rows[offset : offset + limit], "totalCount": len(rows)}


@route("GET", "/api/v1/identities/{id}/identity-memberships")
def list_memberships(call, identity_id):
    if call.caller.role != "admin":
        raise Failure(403, "You are not allowed to read identities")
    projects = [project for project in call.server.projects.values() if identity_id in project.members]
    return {"identityMemberships": [_membership(call, project, identity_id) for project in projects]}


@route("POST", ROLES)
def create_role(call, project_id):
    project, slug = _administered(call, project_id), call.data.get("slug")
    require_slug(slug, "slug")
    require(call.data.get("name"), "name")
    _require_custom_roles(call)
    if slug in project.roles:
        raise Failure(400, "Project role with the same slug already exists")
    project.roles[slug] = {**call.data, "id": new_id(), "permissions": checked_rules(call.data.get("permissions"))}
    return {"role": project.roles[slug]}


@route("GET", ROLES + "/slug/{slug}")
def get_role(call, project_id, slug):
    return {"role": found(_administered(call, project_id).roles.get(slug), "Role")}


def _role(project, role_id):
    return found(next((role for role in project.roles.values() if role["id"] == role_id), None), "Role")


@route("PATCH", ROLES + "/{role}")
def update_role(call, project_id, role_id):
    role = _role(_administered(call, project_id), role_id)
    _require_custom_roles(call)
    role["permissions"] = checked_rules(call.data["permissions"])
    return {"role": role}


@route("DELETE", ROLES + "/{role}")
def delete_role(call, project_id, role_id):
    project = _administered(call, project_id)
    slug = _role(project, role_id)["slug"]
    if any(held["role"] == slug for roles in project.members.values() for held in roles):
        raise Failure(400, "The role is assigned to one or more identities")
    return {"role": project.roles.pop(slug)}


def _privilege_terms(data):
    require_slug(data.get("slug"), "slug", longest=60)
    require("isTemporary" in data.get("type", {}), "type")
    return {"slug": data["slug"], **data["type"], "permissions": checked_rules(data.get("permissions"))}


def _privileges_of(project, identity_id):
    return [one for one in project.privileges.values() if one["identityId"] == identity_id]


@route("POST", PRIVILEGES)
def create_privilege(call):
    identity_id, terms = call.data.get("identityId"), _privilege_terms(call.data)
    project = _with_member(call, call.data.get("projectId"), identity_id)
    if project.legacy_privileges is False or call.server.refuses_privileges:
        raise Failure(400, "Additional privileges are not available for this project")
    if any(one["slug"] == terms["slug"] for one in _privileges_of(project, identity_id)):
        raise Failure(400, "Additional privilege with provided slug already exists")
    privilege = {"id": new_id(), "identityId": identity_id, **terms}
    project.privileges[privilege["id"]] = privilege
    return {"privilege": privilege}


@route("GET", PRIVILEGES)
def list_privileges(call):
    project = _with_member(call, call.data.get("projectId"), call.data.get("identityId"))
    privileges = _privileges_of(project, call.data["identityId"])
    return {"privileges": [{key: one[key] for key in one if key != "permissions"} for one in privileges]}


def _holder(call, privilege_id):
    project = next((one for one in call.server.projects.values() if privilege_id in one.privileges), None)
    return _administered(call, found(project, "Privilege").id)


@route("GET", PRIVILEGES + "/{id}")
def get_privilege(call, privilege_id):
    return {"privilege": _holder(call, privilege_id).privileges[privilege_id]}


@route("PATCH", PRIVILEGES + "/{id}")
def update_privilege(call, privilege_id):
    _holder(call, privilege_id).privileges[privilege_id].update(_privilege_terms(call.data))
    return get_privilege(call, privilege_id)


@route("DELETE", PRIVILEGES + "/{id}")
def delete_privilege(call, privilege_id):
    return {"privilege": _holder(call, privilege_id).privileges.pop(privilege_id)}
