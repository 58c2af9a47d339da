"""An IAM policy with Google's rules for versions, etags, masks and members."""

import hashlib

from google.iam.v1 import policy_pb2

from . import conditions
from .failures import Failure, stale_etag

_READER = {"versions.access"}
_WRITER = {"versions.add"}
_ADMIN = {*_READER, *_WRITER, "secrets.list", "secrets.create"}
_PERMISSIONS = {
    "roles/secretmanager.secretAccessor": _READER,
    "roles/secretmanager.secretVersionAdder": _WRITER,
    "roles/secretmanager.viewer": {"secrets.list"},
    "roles/secretmanager.admin": _ADMIN,
    "roles/owner": _ADMIN,
}


def _invalid(message):
    return Failure("INVALID_ARGUMENT", message)


class StoredPolicy:
    def __init__(self):
        self.policy = policy_pb2.Policy(etag=b"0")
        self.most_members = 1500

    def bind(self, role, *members, expression="", title="foreign"):
        """Add a binding as another administrator would."""
        binding = self.policy.bindings.add(role=role, members=members)
        if expression:
            binding.condition.title, binding.condition.expression = title, expression
        self._touch()

    def grants(self):
        """Every (role, member, expression)."""
        return {(one.role, who, one.condition.expression) for one in self.policy.bindings for who in one.members}

    def allows(self, email, permission, resource_name, honours):
        def holds(expression):
            return not expression or (honours(expression) and conditions.grants(expression, resource_name))

        return any(
            permission in _PERMISSIONS.get(binding.role, ())
            and {f"serviceAccount:{email}", "allAuthenticatedUsers", "allUsers"} & set(binding.members)
            and holds(binding.condition.expression)
            for binding in self.policy.bindings
        )

    def rename(self, member, new_name):
        for binding in self.policy.bindings:
            binding.members[:] = [new_name if one == member else one for one in binding.members]
        self._touch()

    def get(self, request):
        reply = policy_pb2.Policy()
        reply.CopyFrom(self.policy)
        reply.version = self._version() if request.options.requested_policy_version == 3 else 1
        for binding in reply.bindings:
            if reply.version < 3 and binding.condition.expression:
                binding.role += "_withcond_" + hashlib.sha256(binding.condition.expression.encode()).hexdigest()[:20]
                binding.ClearField("condition")
        return reply

    def set(self, request, knows_account):
        policy = request.policy
        if policy.etag and policy.etag != self.policy.etag:
            raise stale_etag()
        if policy.etag and policy.version < self._version() == 3:
            raise _invalid("Specified policy version (1) cannot be less than the existing policy version (3).")
        if (count := sum(len(binding.members) for binding in policy.bindings)) > self.most_members:
            raise _invalid(
                f"The number of members in the policy ({count:,}) is larger than the maximum allowed size "
                f"{self.most_members:,}."
            )
        for binding in policy.bindings:
            _validate(binding, policy.version, knows_account)
        del self.policy.bindings[:]
        # Google does not keep the order.
        self.policy.bindings.extend(sorted(policy.bindings, key=lambda one: (one.role, one.condition.expression)))
        if "audit_configs" in request.update_mask.paths:
            del self.policy.audit_configs[:]
            self.policy.audit_configs.extend(policy.audit_configs)
        self._touch()
        return self.policy

    def _version(self):
        return 3 if any(binding.condition.expression for binding in self.policy.bindings) else 1

    def _touch(self):
        self.policy.etag = b"%d" % (int(self.policy.etag) + 1)


def _validate(binding, version, knows_account):
    if not binding.members or "_withcond_" in binding.role:
        raise _invalid(f"The binding for {binding.role} is invalid.")
    if binding.condition.expression:
        if version < 3 or not 0 < len(binding.condition.title) <= 100:
            raise _invalid("A condition needs policy version 3 and a title of at most 100 characters.")
        conditions.compiled(binding.condition.expression)
    for member in binding.members:
        kind, _, email = member.partition(":")
        if kind == "serviceAccount" and not knows_account(email):
            raise _invalid(f"Service account {email} does not exist.")
