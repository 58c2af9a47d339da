"""The IAM condition that confines an account to its own secrets and the company's defaults."""

from __future__ import annotations

import re

from .._errors import BrainError
from .._identity.naming import prefix_of
from .._identity.settings import scope_id_problem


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
