"""Google Cloud as a secret store: service accounts for identities, and Secret Manager for provider keys."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from ..._base.errors import BrainError
from ..._base.parallel import in_parallel
from ..._base.redact import Redactor
from ..._settings.identity import Identity
from ..interface import (
    Account,
    Credential,
    CredentialRefused,
    Location,
    Probe,
    Secret,
    SecretResult,
    SecretVersions,
    Waiter,
)
from . import keys, proof
from .accounts import Accounts, inspect
from .calls import Caller
from .policy import Bindings, Grant, Policy
from .project import Project, operator_clients
from .secrets import versions_of, write_secrets


class GoogleStore:
    def __init__(
        self, location: Location, operator_auth: Mapping[str, str], sleep: Callable[[float], None] = time.sleep
    ) -> None:
        token = operator_auth.get("token", "").strip()
        clients = operator_clients(location.url, token, location.quota_project)
        caller, regions = Caller(Redactor([token]), Waiter(sleep)), location.regions.replace(",", " ").split()
        self._project = Project(location.project, location.url, clients, caller, regions)
        self._deleted: set[str] = set()
        # The old tool's conditions that `ensure` replaced. They are known to work on Google, and ours has to show it.
        self._replaced: dict[Grant, list[tuple[str, str]]] = {}

    def ensure(
        self,
        identities: Sequence[Identity],
        *,
        owner: str,
        check: bool,
        take_over: Collection[str] = (),
        held: Collection[str] = (),
    ) -> list[Account]:
        accounts = Accounts(self._project, identities)
        # The list of accounts can lag behind a deletion.
        while self._deleted:
            accounts.existing.pop(self._deleted.pop(), None)
        ensured = accounts.ensure(owner, check, take_over, held)
        self._replaced.update({} if check else accounts.bindings.replaced)
        return ensured

    def remove(self, identities: Sequence[Identity], *, owner: str, check: bool) -> list[Account]:
        removed = Accounts(self._project, identities).remove(owner, check)
        self._deleted.update(() if check else (self._project.email(one.account) for one in identities))
        return removed

    def inspect(self, identities: Sequence[Identity]) -> list[Account]:
        return inspect(self._project, identities)

    def mint(self, account: Account) -> Credential:
        if disabled := account.details.get("disabled"):
            raise BrainError(f"{account.identity.account} {disabled}")
        return keys.mint(self._project, account.identity, is_new=bool(account.changes))

    def recognise(self, account: Account, entries: Mapping[str, str], file: str) -> Credential | None:
        return keys.recognise(self._project, account.identity, entries, file)

    def prove(self, account: Account, credential: Credential, *, fresh: bool) -> None:
        # A keyless credential works only where the brain runs, so its boot line is the proof.
        if credential.keyless:
            return
        identity, project = account.identity, self._project
        replaced = {grant: was for grant, was in self._replaced.items() if grant.robot_id == identity.robot_id}
        if replaced and not account.problems:
            proof.await_withdrawal(project, credential)
        try:
            proof.prove(project, identity, credential, fresh=fresh and "disabled" not in account.details)
        except CredentialRefused as error:
            if not replaced:
                raise

            def put_back(policy: Any) -> bool:
                return sum(Bindings(policy).put_back(grant, was) for grant, was in replaced.items()) > 0

            Policy(project.caller, project.clients.projects, project.path).edit(put_back, check=False)
            raise CredentialRefused(f"{error}; its earlier grant was put back") from error

    def disable(self, account: Account, credential_id: str) -> None:
        keys.change(self._project, account.identity, "disable", credential_id)

    def delete(self, account: Account, credential_id: str) -> None:
        keys.change(self._project, account.identity, "delete", credential_id)

    def suspend(self, account: Account) -> None:
        project, name = self._project, account.identity.account
        request = {"name": project.account_path(name)}
        project.caller.call(f"disable {name}", project.clients.iam.disable_service_account, request)

    def secret_versions(self, wanted: Callable[[str], bool]) -> dict[str, SecretVersions]:
        ids = list(filter(wanted, self._project.secret_ids()))
        return dict(zip(ids, in_parallel(lambda secret_id: versions_of(self._project, secret_id), ids), strict=True))

    def disable_versions(self, secret_id: str, versions: Sequence[str]) -> None:
        project = self._project
        for version in versions:
            request = {"name": f"{project.secret_path(secret_id)}/versions/{version}"}
            project.caller.call(f"retire {secret_id}", project.clients.secrets.disable_secret_version, request)

    def probe(self, account: Account, credential: Credential, others: Sequence[Identity]) -> list[Probe]:
        return proof.probe(self._project, account.identity, credential, others)

    def write_secrets(
        self, secrets: Sequence[Secret], *, check: bool, grace: float, overwrite: bool = False
    ) -> list[SecretResult]:
        return write_secrets(self._project, secrets, check=check, grace=grace, overwrite=overwrite)
