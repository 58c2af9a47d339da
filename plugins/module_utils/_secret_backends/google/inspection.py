"""Everything that is wrong with a list of accounts, including the grants that the project's policy does not show."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..._base.parallel import in_parallel
from ..._settings.identity import Identity
from ..interface import Account
from .accounts import Accounts
from .calls import GoogleError
from .keys import TOKEN_CREATOR
from .policy import Bindings, Policy
from .project import Project


def inspect(project: Project, identities: Sequence[Identity]) -> list[Account]:
    accounts = Accounts(project, identities)
    unreadable = []
    try:
        on_secrets = _secret_bindings(project)
    except GoogleError as error:
        on_secrets, unreadable = {}, [f"grants on single secrets are unreadable: {error}"]

    def examine(identity: Identity) -> Account:
        account, grant = accounts.describe(identity), accounts.grants[identity]
        if not account.id:
            return account
        problems = [*account.problems, *unreadable, *_other_users(project, identity)]
        problems += [found for name, held in on_secrets.items() for found in held.excess(grant, f"secret {name}")]
        if not any(map(grant.is_in, accounts.bindings.of(grant))):
            problems.append("lacks its grant; run site with an operator token")
        return replace(account, problems=problems)

    return in_parallel(examine, identities)


def _secret_bindings(project: Project) -> dict[str, Bindings]:
    client, request = project.clients.secrets, {"parent": project.path, "page_size": 1000}
    secrets = project.caller.pages(f"list the secrets of {project.id}", client.list_secrets, request, "secrets")
    policies = in_parallel(lambda secret: Policy(project.caller, client, secret.name).read(), secrets)
    return {
        secret.name.rpartition("/")[2]: Bindings(policy)
        for secret, policy in zip(secrets, policies, strict=True)
        if policy.bindings
    }


def _other_users(project: Project, identity: Identity) -> list[str]:
    policy = Policy(project.caller, project.clients.iam, project.account_path(identity.account)).read()
    return [
        f"{member} holds {binding.role} on the account"
        for binding in policy.bindings
        for member in binding.members
        if (binding.role, member.lower()) != (TOKEN_CREATOR, identity.impersonator.lower())
    ]
