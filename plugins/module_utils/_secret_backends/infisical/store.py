"""Infisical as a secret store."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache

from ..._base.errors import BrainError
from ..._settings.identity import Identity
from ..interface import Account, Credential, Location, Probe, Secret, SecretResult, SecretVersions
from . import credentials
from .accounts import Accounts
from .client import Client
from .directory import FOLDER, find_project, project_slugs, secret_names, secret_versions
from .probes import run_probes
from .secrets import SecretWriter

# Membership of any further project shows in the identity's grants, which are always read in full.
_OTHER_PROJECTS_PROBED = 3


class InfisicalStore:
    def __init__(self, location: Location, operator_auth: Mapping[str, str]) -> None:
        self._location = location
        self._client = Client(location.url, operator_auth)
        self._accounts = Accounts(self._client, location.project)
        self._minted: set[str] = set()
        self._known_projects = cache(lambda: project_slugs(self._client))
        self._known_names = cache(lambda project_id: secret_names(self._client, project_id, location.environment))

    def ensure(
        self,
        identities: Sequence[Identity],
        *,
        owner: str,
        check: bool,
        take_over: Collection[str] = (),
        held: Collection[str] = (),
    ) -> list[Account]:
        return self._accounts.ensure(identities, owner, check, take_over) if identities else []

    def remove(self, identities: Sequence[Identity], *, owner: str, check: bool) -> list[Account]:
        return self._accounts.remove(identities, owner, check) if identities else []

    def inspect(self, identities: Sequence[Identity]) -> list[Account]:
        return self._accounts.inspect(identities) if identities else []

    def mint(self, account: Account) -> Credential:
        credential = credentials.mint(self._client, account)
        self._minted.add(credential.id)
        return credential

    def recognise(self, account: Account, entries: Mapping[str, str], file: str) -> Credential | None:
        return credentials.recognise(account, entries)

    def prove(self, account: Account, credential: Credential, *, fresh: bool) -> None:
        credentials.log_in(self._client, account, credential, fresh=fresh)

    def disable(self, account: Account, credential_id: str) -> None:
        """A client secret cannot be switched off for a while: it is revoked for good."""
        # The list lacks nothing that was made before it was read, and writes are what the rate limit is tightest on.
        if credential_id in self._minted or any(info.id == credential_id for info in account.credentials):
            credentials.revoke(self._client, account, credential_id)

    delete = disable

    def suspend(self, account: Account) -> None:
        raise BrainError(f"Infisical cannot disable {account.identity.account}; delete it there")

    def secret_versions(self, wanted: Callable[[str], bool]) -> dict[str, SecretVersions]:
        project = find_project(self._client, self._location.project)
        found = secret_versions(self._client, project.id, self._location.environment) if project else {}
        return {name: SecretVersions(one) for (folder, name), one in found.items() if folder == FOLDER and wanted(name)}

    def disable_versions(self, secret_id: str, versions: Sequence[str]) -> None:
        """Infisical serves one value for each name, so `secret_versions` lists none to disable."""

    def probe(self, account: Account, credential: Credential, others: Sequence[Identity]) -> list[Probe]:
        identity, project_id = account.identity, account.details["project_id"]
        session = credentials.log_in(self._client, account, credential)
        if session is None:
            return [Probe("read own", "", None, "its client secret has a limit of uses, which a login would spend")]
        neighbours = {other.project for other in others if other.store == identity.store}
        projects = sorted(self._known_projects().items(), key=lambda project: neighbours.isdisjoint(project))
        elsewhere = dict([project for project in projects if project[0] != project_id][:_OTHER_PROJECTS_PROBED])
        stored = [name for folder, name in self._known_names(project_id) if folder == FOLDER]
        return list(run_probes(session, identity, project_id, stored, elsewhere))

    def write_secrets(
        self, secrets: Sequence[Secret], *, check: bool, grace: float, overwrite: bool = False
    ) -> list[SecretResult]:
        name = self._location.project
        if project := find_project(self._client, name):
            return SecretWriter(self._client, project, self._location.environment, overwrite).write(secrets, check)
        if not check:
            raise BrainError(f"{self._client.url} has no project {name}; check its id or slug, and the url.")
        # An identity with a project of its own creates it earlier in the same run.
        phrase = f"create secret {{}}, once the project {name} exists"
        return [SecretResult(one.id, [] if one.value is None else [phrase.format(one.id)]) for one in secrets]
