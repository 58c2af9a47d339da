"""Google Cloud as a secret store: service accounts for identities, and Secret Manager for provider keys."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from ..._base.errors import BrainError
from ..._base.redact import Redactor
from ..._settings.identity import Identity
from ..interface import Account, Credential, Location, Probe, Secret, SecretResult, Waiter
from . import keys, proof
from .accounts import Accounts, inspect
from .calls import Caller
from .project import Project, operator_clients
from .secrets import write_secrets


class GoogleStore:
    def __init__(
        self, location: Location, operator_auth: Mapping[str, str], sleep: Callable[[float], None] = time.sleep
    ) -> None:
        token = operator_auth.get("token", "").strip()
        clients = operator_clients(location.url, token, location.quota_project)
        self._project = Project(location.project, location.url, clients, Caller(Redactor([token]), Waiter(sleep)))

    def ensure(
        self,
        identities: Sequence[Identity],
        *,
        owner: str,
        check: bool,
        take_over: Collection[str] = (),
        held: Collection[str] = (),
    ) -> list[Account]:
        return Accounts(self._project, identities).ensure(owner, check, take_over, held)

    def remove(self, identities: Sequence[Identity], *, owner: str, check: bool) -> list[Account]:
        return Accounts(self._project, identities).remove(owner, check)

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
        if not credential.keyless:
            proof.prove(self._project, account.identity, credential, fresh=fresh and "disabled" not in account.details)

    def disable(self, account: Account, credential_id: str) -> None:
        self._on_key("disable", self._project.clients.iam.disable_service_account_key, account, credential_id)

    def delete(self, account: Account, credential_id: str) -> None:
        self._on_key("delete", self._project.clients.iam.delete_service_account_key, account, credential_id)

    def probe(self, account: Account, credential: Credential, others: Sequence[Identity]) -> list[Probe]:
        return proof.probe(self._project, account.identity, credential, others)

    def write_secrets(
        self, secrets: Sequence[Secret], *, check: bool, grace: float, overwrite: bool = False
    ) -> list[SecretResult]:
        return write_secrets(self._project, secrets, check=check, grace=grace, overwrite=overwrite)

    def _on_key(self, verb: str, method: Any, account: Account, key_id: str) -> None:
        request = {"name": f"{self._project.account_path(account.identity.account)}/keys/{key_id}"}
        self._project.caller.find(f"{verb} key {key_id} of {account.identity.account}", method, request)
