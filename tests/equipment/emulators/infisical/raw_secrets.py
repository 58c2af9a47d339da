"""Routes for secrets (v3 raw, which both official SDKs use). Checks come in the real server's order."""

import re

from tests.equipment.emulators.infisical.model import READ, Failure, StoredSecret, found, iso, new_id, permits, require
from tests.equipment.emulators.infisical.routing import route

SECRETS = "/api/v3/secrets/raw"


class Folder:
    def __init__(self, call, missing="SecretPathNotFound", backend="node"):
        self.backend = backend
        require(call.data.get("workspaceId"), "workspaceId")
        self.call, self.environment = call, call.data.get("environment")
        self.path = call.data.get("secretPath", "/")
        self.project = found(call.server.projects.get(call.data["workspaceId"]), "Project")
        self.rules = self.project.rules_of(call.caller)
        paths = {"/", *(path for _, path, _ in self.project.secrets)}
        if self.environment not in self.project.environments or self.path not in paths:
            raise Failure(404, f"Folder with path '{self.path}' in '{self.environment}' not found", missing)

    def key(self, name):
        return self.environment, self.path, name

    def get(self, name):
        return self.project.secrets.get(self.key(name))

    def allows(self, action, name, path=None):
        return permits(
            self.rules,
            action,
            self.backend,
            environment=self.environment,
            secretPath=path or self.path,
            secretName=name,
        )

    def demand(self, action, name, error=None):
        if not self.allows(action, name):
            raise Failure(403, f"You are not allowed to {action} on secrets", error)

    def flag(self, name, default):
        require(self.call.data.get(name, default) in ("true", "false"), name, "Invalid enum value")
        return self.call.data.get(name, default) == "true"

    def shown(self, name, secret, path=None):
        hidden = not self.flag("viewSecretValue", "true") or not self.allows("readValue", name, path)
        value = secret.value
        if self.flag("expandSecretReferences", "false"):
            value = re.sub(r"\$\{([^}]+)\}", lambda match: getattr(self.get(match[1]), "value", ""), value)
        reply = {
            "id": secret.id,
            "_id": secret.id,
            "workspace": self.project.id,
            "environment": self.environment,
            "version": secret.version,
            "type": "shared",
            "secretKey": name,
            "secretValue": "<hidden-by-infisical>" if hidden else value,
            "secretComment": secret.comment,
            "secretPath": path or self.path,
            "createdAt": iso(0),
            "updatedAt": iso(0),
        }
        return {**reply, "secretValueHidden": hidden} if self.call.server.generation == "new" else reply


def _trimmed(value):
    return value.strip() + "\n" if value.endswith("\n") else value.strip()


def _reject_tags(call):
    if call.data.get("tagIds"):
        raise Failure(404, "Tag not found. Found ")


@route("GET", SECRETS)
def list_secrets(call):
    folder = Folder(call)
    if not any(set(rule["action"]) & {*READ, "read"} for rule in folder.rules):
        raise Failure(403, "You are not allowed to describeSecret on secrets")
    rows = [
        folder.shown(name, secret, path)
        for (environment, path, name), secret in folder.project.secrets.items()
        if environment == folder.environment
        and (path == folder.path or (folder.flag("recursive", "false") and path.startswith(folder.path)))
        and folder.allows("describeSecret", name, path)
    ]
    return {"secrets": rows, "imports": []}


@route("GET", SECRETS + "/{name}")
def get_secret(call, name, backend="node"):
    folder = Folder(call, backend=backend)
    folder.demand("describeSecret", name)
    secret = found(folder.get(name), f"Secret with name '{name}'", "GetSecretByName")
    folder.demand("readValue", name, "ForbiddenReadSecretError")
    return {"secret": folder.shown(name, secret)}


@route("GET", "/api/v4/secrets/{name}")
def get_secret_v4(call, name):
    """A new server may hand this route to its Go backend, and an old one lacks it."""
    if call.server.generation != "new":
        raise Failure(404, f"Route GET:/api/v4/secrets/{name} not found", "Not Found")
    require(call.data.get("projectId"), "projectId")
    call.data["workspaceId"] = call.data["projectId"]
    return get_secret(call, name, "go")


@route("POST", SECRETS + "/{name}")
def create_secret(call, name):
    require(not set(name) & set(":/"), "secretName", "Secret name cannot contain colon or forward slash")
    require("secretValue" in call.data, "secretValue")
    folder = Folder(call, "CreateSecret")
    if folder.get(name):
        raise Failure(400, f"Secret '{name}' already exists")
    _reject_tags(call)
    folder.demand("create", name)
    if folder.project.needs_approval:
        return {"approval": {"id": new_id()}}
    secret = StoredSecret(_trimmed(call.data["secretValue"]), call.data.get("secretComment", "").strip())
    folder.project.secrets[folder.key(name)] = secret
    return {"secret": folder.shown(name, secret)}


@route("PATCH", SECRETS + "/{name}")
def update_secret(call, name):
    folder = Folder(call, "UpdateSecret")
    secret = found(folder.get(name), f"Secret with name {name}")
    folder.demand("edit", name)
    _reject_tags(call)
    if folder.get(call.data.get("newSecretName")):
        raise Failure(400, "Secret with the new name already exists")
    if folder.project.needs_approval:
        return {"approval": {"id": new_id()}}
    secret.value = _trimmed(call.data.get("secretValue", secret.value))
    secret.comment = call.data.get("secretComment", secret.comment).strip()
    secret.version += 1
    return {"secret": folder.shown(name, secret)}


@route("DELETE", SECRETS + "/{name}")
def delete_secret(call, name):
    folder = Folder(call, "DeleteSecret")
    found(folder.get(name), "Secret")
    folder.demand("delete", name)
    return {"secret": folder.shown(name, folder.project.secrets.pop(folder.key(name)))}
