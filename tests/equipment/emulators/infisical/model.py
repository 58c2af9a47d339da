"""The emulated organisation: its data, its errors and its permission rules."""

import re
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from uuid import uuid4

READ = ["describeSecret", "readValue"]
WRITE = ["create", "edit", "delete"]
BUILT_IN_ROLES = {
    "no-access": [],
    "viewer": [{"subject": "secrets", "action": READ}],
    "member": [{"subject": "secrets", "action": READ + WRITE}],
    "admin": [{"subject": "secrets", "action": READ + WRITE}],
}
_ERROR_NAMES = {400: "BadRequest", 401: "UnauthorizedError", 403: "PermissionDenied", 404: "NotFound"}


class Failure(Exception):
    def __init__(self, status, message, name=None):
        self.status, self.message, self.name = status, message, name or _ERROR_NAMES[status]


def require(condition, field_name, problem="Required"):
    if not condition:
        raise Failure(422, [{"code": "custom", "path": [field_name], "message": problem}], "ValidationFailure")


def require_slug(value, field_name, shortest=1, longest=64):
    shaped = isinstance(value, str) and re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", value)
    require(shaped and shortest <= len(value) <= longest, field_name, "Invalid slug")


def found(thing, what, name=None):
    if thing is None:
        raise Failure(404, f"{what} not found", name)
    return thing


def new_id():
    return str(uuid4())


def iso(moment):
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


@dataclass
class ClientSecret:
    value: str
    description: str = ""
    ttl: int = 0
    uses_limit: int = 0
    uses: int = 0
    revoked: bool = False
    created: float = field(default_factory=time.time)
    id: str = field(default_factory=new_id)


@dataclass
class UniversalAuth:
    lockout: bool = True
    token_ttl: int = 2592000
    token_max_ttl: int = 2592000
    failures: int = 0
    last_failure: float = 0
    locked_until: float = 0
    secrets: list = field(default_factory=list)
    client_id: str = field(default_factory=new_id)

    @property
    def live(self):
        return [secret for secret in self.secrets if not secret.revoked]


@dataclass
class MachineIdentity:
    name: str
    role: str = "no-access"
    metadata: list = field(default_factory=list)
    protected: bool = False
    auth: UniversalAuth | None = None
    other_methods: list = field(default_factory=list)
    created: float = field(default_factory=time.time)
    id: str = field(default_factory=new_id)
    membership_id: str = field(default_factory=new_id)


@dataclass
class StoredSecret:
    value: str
    comment: str = ""
    version: int = 1
    id: str = field(default_factory=new_id)


@dataclass
class Project:
    slug: str
    # None stands for a server from before the flag existed.
    legacy_privileges: bool | None
    needs_approval: bool = False
    environments: tuple = ("dev", "staging", "prod")
    members: dict = field(default_factory=dict)  # identity id -> [{"role": slug, "isTemporary": ...}]
    roles: dict = field(default_factory=dict)  # slug -> role
    privileges: dict = field(default_factory=dict)  # id -> privilege
    secrets: dict = field(default_factory=dict)  # (environment, folder, name) -> StoredSecret
    id: str = field(default_factory=new_id)

    def rules_of(self, identity):
        if identity.id not in self.members:
            raise Failure(403, "Identity is not a member of the specified project", "ProjectMembershipNotFound")
        slugs = [held["role"] for held in self.members[identity.id]]
        grants = [self.roles[slug]["permissions"] if slug in self.roles else BUILT_IN_ROLES[slug] for slug in slugs]
        grants += [one["permissions"] for one in self.privileges.values() if one["identityId"] == identity.id]
        return [rule for rules in grants for rule in rules]

    def require_admin(self, identity):
        self.rules_of(identity)
        if not any(held["role"] == "admin" for held in self.members[identity.id]):
            raise Failure(403, "You are not allowed to manage this project")


def permits(rules, action, backend="node", **subject):
    """The last rule that matches decides, and the server sorts denials last."""
    for rule in sorted(rules, key=lambda rule: bool(rule.get("inverted")))[::-1]:
        actions = [*rule["action"], *(READ if "read" in rule["action"] else [])]
        conditions = rule.get("conditions", {})
        if action in actions and all(_holds(test, subject[key], backend) for key, test in conditions.items()):
            return not rule.get("inverted")
    return False


def _holds(test, value, backend):
    operators = {
        "$eq": lambda wanted: value == wanted,
        "$ne": lambda wanted: value != wanted,
        "$in": lambda wanted: value in wanted,
        "$glob": lambda wanted: re.fullmatch(_glob(wanted, backend), value),
    }
    return all(operators[operator](wanted) for operator, wanted in test.items())


def _glob(pattern, backend):
    """The part of globbing that rules use: `*`, `**`, a range, and one `!(...)` around the whole pattern.

    The Node backend uses picomatch. The Go backend uses doublestar, to which `!`, `(` and `)` are plain characters.
    """
    if backend == "node" and (negated := re.fullmatch(r"!\((.*)\)", pattern)):
        return rf"(?!(?:{_glob(negated[1], backend)})\Z)[^/]+"
    parts = re.split(r"(\*\*?|\[\w-\w\])", pattern)
    if not all(re.fullmatch(r"[\w/.!()-]*", part) for part in parts[::2]):
        raise NotImplementedError(f"the emulator does not model the glob {pattern}")
    wildcards = {"**": ".*", "*": "[^/]*"}
    return "".join(wildcards.get(part, part) if odd % 2 else re.escape(part) for odd, part in enumerate(parts))


def checked_rules(rules):
    require(isinstance(rules, list), "permissions")
    for rule in rules:
        require(rule.get("subject") == "secrets" and set(rule["action"]) <= {*READ, *WRITE, "read"}, "permissions")
        for key, test in rule.get("conditions", {}).items():
            require(key in ("environment", "secretPath", "secretName"), key, "Unrecognized key")
            require(set(test) <= {"$eq", "$ne", "$in", "$glob"}, key, "Unrecognized operator")
        if "read" in rule["action"] and set(rule["action"]) & set(READ):
            raise Failure(400, "You have selected Read, and also Read Value or Describe Secret")
    return [{"inverted": False, **rule} for rule in rules]
