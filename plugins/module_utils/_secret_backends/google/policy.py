"""The IAM grant that confines an account to its own secrets, and edits of a policy that others edit too."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from ..._base.errors import BrainError
from ..._settings.identity import prefix_of, scope_id_problem
from .calls import PROPAGATION, Caller, GoogleError, pauses

ACCESSOR = "roles/secretmanager.secretAccessor"
_TITLE = "binabik.brain robot "


def secret_condition(project_number: int | str, robot_id: str, site_id: str | None = None) -> str:
    """Every clause is positive and begins with the project number, so a wrong number grants nothing."""
    if not re.fullmatch(r"[1-9][0-9]{0,19}", str(project_number)):
        raise BrainError(f"{project_number!r} is not a project number; a condition never matches a project's id")
    scopes = {"robot": robot_id} if site_id is None or site_id == "" else {"robot": robot_id, "site": site_id}
    secrets = f"projects/{project_number}/secrets/"
    clauses = []
    for scope, scope_id in scopes.items():
        problem = scope_id_problem(scope_id) if isinstance(scope_id, str) else f"{scope_id!r} must be text"
        if problem:
            raise BrainError(f"{scope} id {problem}")
        clauses.append(f'resource.name.startsWith("{secrets}{prefix_of(scope, scope_id)}")')
    # extract() is empty only when the name has no double underscore, which is what makes a secret a default.
    clauses.append(f'(resource.name.startsWith("{secrets}") && resource.name.extract("{{head}}__") == "")')
    return " || ".join(clauses)


@dataclass(frozen=True)
class Grant:
    email: str
    robot_id: str
    condition: str

    @property
    def member(self) -> str:
        return f"serviceAccount:{self.email}"

    def is_in(self, binding: Any) -> bool:
        return bool(binding.role == ACCESSOR and binding.condition.expression == self.condition)

    def replaces(self, binding: Any) -> bool:
        """An earlier form of this grant: ours for another robot or site, or the old tool's for this robot."""
        condition = binding.condition
        earlier = condition.title.startswith(_TITLE) or prefix_of("robot", self.robot_id) in condition.expression
        return bool(binding.role == ACCESSOR and earlier and not self.is_in(binding))


class Bindings:
    """A policy's bindings by member, so that a grant costs the same whatever the size of the policy."""

    def __init__(self, policy: Any) -> None:
        self._policy = policy
        self._places: dict[str, list[tuple[Any, str]]] = {}
        self._ours = {}
        # The conditions of another tool that `add` took from each grant's account, as (title, expression).
        self.replaced: dict[Grant, list[tuple[str, str]]] = {}
        for binding in policy.bindings:
            if binding.role == ACCESSOR and binding.condition.title.startswith(_TITLE):
                self._ours[binding.condition.expression] = binding
            for member in binding.members:
                # A deleted account lingers as deleted:serviceAccount:EMAIL?uid=N.
                live_form = member.removeprefix("deleted:").partition("?uid=")[0]
                self._places.setdefault(live_form, []).append((binding, member))

    def of(self, grant: Grant) -> list[Any]:
        return [binding for binding, member in self._places.get(grant.member, ()) if member == grant.member]

    def add(self, grant: Grant) -> list[str]:
        changes = []
        for condition in (binding.condition for binding in self.of(grant) if grant.replaces(binding)):
            if not condition.title.startswith(_TITLE):
                self.replaced.setdefault(grant, []).append((condition.title, condition.expression))
        if self._drop(
            grant, lambda binding, member: grant.replaces(binding) or _is_deleted_account(grant, binding, member)
        ):
            changes.append(f"withdraw an earlier grant of {grant.email}")
        if not any(map(grant.is_in, self.of(grant))):
            if grant.condition not in self._ours:
                condition = {"title": f"{_TITLE}{grant.robot_id}"[:100], "expression": grant.condition}
                self._ours[grant.condition] = self._policy.bindings.add(role=ACCESSOR, condition=condition)
            self._ours[grant.condition].members.append(grant.member)
            changes.append(f"let {grant.email} read the secrets of robot {grant.robot_id}")
        return changes

    def put_back(self, grant: Grant, conditions: Collection[tuple[str, str]]) -> bool:
        """Undo `add`, and return whether that changed anything."""
        held = {binding.condition.expression for binding in self.of(grant)}
        missing = [{"title": title, "expression": text} for title, text in conditions if text not in held]
        for condition in missing:
            self._policy.bindings.add(role=ACCESSOR, condition=condition, members=[grant.member])
        return self._drop(grant, lambda binding, member: grant.is_in(binding)) or bool(missing)

    def conditional(self) -> int:
        return sum(bool(binding.members and binding.condition.expression) for binding in self._policy.bindings)

    def remove(self, grant: Grant) -> list[str]:
        """Take the account out of every binding: it is about to be deleted, and would linger in them for 60 days."""
        return [f"withdraw the grants of {grant.email}"] if self._drop(grant, lambda binding, member: True) else []

    def excess(self, grant: Grant, where: str = "the project") -> list[str]:
        return [
            f"also holds {binding.role} on {where}"
            + (f" under the condition {binding.condition.title!r}" if binding.condition.expression else "")
            for binding in self.of(grant)
            if not grant.is_in(binding)
        ]

    def _drop(self, grant: Grant, unwanted: Callable[[Any, str], bool]) -> bool:
        places = self._places.get(grant.member, [])
        dropped = [place for place in places if unwanted(*place)]
        self._places[grant.member] = [place for place in places if not unwanted(*place)]
        for binding, member in dropped:
            binding.members.remove(member)
        return bool(dropped)


def _is_deleted_account(grant: Grant, binding: Any, member: str) -> bool:
    return member != grant.member and grant.is_in(binding)


@dataclass(frozen=True)
class Policy:
    """The policy of one resource. `client` is the SDK client that serves it."""

    caller: Caller
    client: Any
    resource: str

    def read(self) -> Any:
        # Below version 3, Google leaves the conditions out.
        request = {"resource": self.resource, "options": {"requested_policy_version": 3}}
        return self.caller.call(f"read the IAM policy of {self.resource}", self.client.get_iam_policy, request)

    def edit(
        self, change: Callable[[Any], bool], *, check: bool, policy: Any = None, awaited: Collection[str] = ()
    ) -> None:
        """Write the policy if `change` alters it, starting again from a fresh read whenever someone else was first.

        `awaited` are accounts that Google may not know of yet.
        """
        waits = pauses(PROPAGATION)
        while change(policy := self.read() if policy is None else policy) and not check:
            for index in reversed(range(len(policy.bindings))):
                if not policy.bindings[index].members:
                    del policy.bindings[index]
            policy.version = 3
            try:
                # The etag makes a repeat safe, and the default mask leaves audit settings alone.
                request = {"resource": self.resource, "policy": policy}
                self.caller.call(f"write the IAM policy of {self.resource}", self.client.set_iam_policy, request)
            except GoogleError as error:
                lagging = any(f" {email} does not exist" in error.message for email in awaited)
                pause = next(waits, None) if error.code == "ABORTED" or lagging else None
                if pause is None:
                    raise
                self.caller.waiter.wait(pause, "Google to accept the IAM policy (up to 8 minutes)")
                policy = None
            else:
                return
