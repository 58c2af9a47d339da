"""One credential for each declared client. brain-v42 shows a token once, so its file is the only copy."""

from __future__ import annotations

import json
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from uuid import UUID

from ...._base.clock import now
from ...._base.errors import BrainError
from ...._deploy import probe
from ...._docker.helper import execute
from ...._docker.spec import Container
from ...._files.disk import Disk
from ...._files.envfile import EnvFile
from ...._settings.brain_v42 import Client
from ...._settings.fields import Invalid
from ..keyring import Keyring
from ..postgres import Postgres
from ..stack import Stack, tool_container
from .services import SERVER

TOKEN, CREDENTIAL = "BRAIN_V42_TOKEN", "BRAIN_V42_CREDENTIAL_ID"
_PROGRAM = "brain-credentials"
# One credential, as `brain-credentials list --json` prints it.
Row = dict[str, Any]


def _is_active(row: Row) -> bool:
    return not row["revoked_at"] and (not row["expires_at"] or row["expires_at"][:19] > now()[:19])


def _scope(row: Row) -> tuple[str, ...]:
    """The projects that a credential is limited to. Empty means all."""
    return tuple(row.get("allowed_projects") or ())


class Clients:
    def __init__(self, stack: Stack, keyring: Keyring, database: Postgres) -> None:
        self._stack, self._keyring, self._database = stack, keyring, database
        self.directory = keyring.directory / "clients"

    def file(self, client: str) -> Path:
        return self.directory / f"{client}.env"

    def read_file(self, client: str) -> dict[str, str]:
        try:
            found = EnvFile.parse(Disk().text(self.file(client))).values
        except Invalid:
            raise BrainError(f"{self.file(client)} is damaged; remove it, and rotate the client") from None
        self._stack.session.redactor.add(found.get(TOKEN, ""))
        return found

    def listing(self, server: Container) -> list[Row]:
        printed = execute(self._stack.engine, server.id, "list the credentials", _PROGRAM, "list", "--json")
        try:
            return list(json.loads(printed))
        except ValueError:
            raise BrainError(f"{_PROGRAM} list did not print JSON") from None

    def converge(self, clients: Sequence[Client], rotate: Collection[str], owner_url: str) -> None:
        stack, server = self._stack, self._stack.running(SERVER)
        rows = self.listing(server) if server else []
        if unlisted := {row["client_id"] for row in rows if _is_active(row)} - {client.name for client in clients}:
            names = ", ".join(sorted(unlisted))
            stack.report.notes.append(f"Not in brain_v42_clients, and left alone: {names}. state: absent revokes one.")
        work, rescoped = {}, {}
        for client in clients:
            own = [row for row in rows if row["client_id"] == client.name]
            verb = "issue a credential to" if client.state == "present" else "revoke the credentials of"
            if (why := self._reason(client, own, client.name in rotate)) and stack.will(f"{verb} {client.name}", why):
                work[client] = own
            elif client.projects and client.state == "present":
                wrong = [row for row in own if _is_active(row) and set(_scope(row)) != set(client.projects)]
                if wrong and stack.will(f"scope the credential of {client.name}", "projects changed"):
                    rescoped.update({row["id"]: client.projects for row in wrong})
        if not ((work or rescoped) and server):
            return
        known = {row["id"] for row in rows}
        with tool_container(stack.session, stack.image_of(server), stack.network) as tools:
            for credential, projects in rescoped.items():
                self._set_scope(tools, owner_url, credential, projects)
            for client, old in work.items():
                # A run that dies from here on may leave a credential that nobody holds, or an old one valid.
                self._mark(client.name, unfinished=True)
                if client.state == "present":
                    known.add(self._issue(self._like_before(client, old), server, tools, owner_url, known))
                for credential in (row["id"] for row in old if not row["revoked_at"]):
                    self._run(tools, owner_url, f"revoke a credential of {client.name}", "revoke", credential)
                if client.state == "absent":
                    self.file(client.name).unlink(missing_ok=True)
                self._mark(client.name, unfinished=False)

    def _mark(self, client: str, *, unfinished: bool) -> None:
        others = [name for name in self._stack.record.issuing if name != client]
        self._stack.record.issuing = [*others, client] if unfinished else others
        self._stack.session.save()

    def _reason(self, client: Client, rows: list[Row], rotate: bool) -> str:
        """Why the client's credentials have to change, if they do."""
        active, report = [row for row in rows if _is_active(row)], self._stack.report
        if client.state == "absent":
            return "state is absent" if active or self.file(client.name).exists() else ""
        if rotate:
            return "rotation"
        if client.name in self._stack.record.issuing:
            return "an earlier run was cut short"
        in_file = self.read_file(client.name).get(CREDENTIAL)
        own = next((row for row in rows if row["id"] == in_file), None)
        if own and not _is_active(own):
            # Someone may have revoked it for a reason, which a new credential would quietly undo.
            report.warnings.append(f"brain_v42: the credential of {client.name} was revoked; rotate it to get another")
            return ""
        if not active or (in_file and not own):
            return "the database does not know its credential" if in_file else "new"
        if not any(sorted(row["families"]) == list(client.families) for row in ([own] if own else active)):
            return "families changed"
        if client.issuers is not None and set(self._issuers(own or active[0])) != set(client.issuers):
            return "issuers changed"
        if not in_file:
            report.notes.append(f"{client.name} has a credential whose file is not here. Rotate it to get a new file.")
        return ""

    def _issuers(self, row: Row) -> tuple[str, ...]:
        """The listing leaves them out."""
        query = f"SELECT unnest(issuers) FROM brain_client_credentials WHERE id = '{UUID(row['id'])}'"
        return tuple(self._database.sql(query).split())

    def _like_before(self, client: Client, rows: list[Row]) -> Client:
        """The client, with what the inventory leaves open taken from its credential, so that no rotation widens it."""
        in_file = None
        with suppress(BrainError):  # A rotation replaces a damaged file.
            in_file = self.read_file(client.name).get(CREDENTIAL)
        candidates = [row for row in rows if row["id"] == in_file] or list(filter(_is_active, rows))
        # A run that was killed may have left a further credential that it had yet to scope.
        before = max(candidates, key=lambda row: bool(_scope(row)), default=None)
        issuers = client.issuers if client.issuers is not None else (before and self._issuers(before)) or ("@project",)
        return replace(client, projects=client.projects or (_scope(before) if before else ()), issuers=issuers)

    def _set_scope(self, tools: str, owner_url: str, credential: str, projects: Sequence[str]) -> None:
        self._run(tools, owner_url, "scope a credential", "scope", credential, f"--projects={','.join(projects)}")

    def _run(self, tools: str, owner_url: str, what: str, *arguments: str) -> str:
        reason = f"--reason=binabik.brain, for {self._stack.session.who}"[:200]
        return execute(self._stack.engine, tools, what, _PROGRAM, *arguments, reason, env={"POSTGRES_URL": owner_url})

    def _issue(self, client: Client, server: Container, tools: str, owner_url: str, known: set[str]) -> str:
        arguments = ("issue", f"--client-id={client.name}", f"--families={','.join(client.families)}")
        issuers = (f"--issuer={each}" for each in client.issuers or ())
        token = self._run(tools, owner_url, f"issue a credential to {client.name}", *arguments, *issuers).strip()
        self._stack.session.redactor.add(token)
        new = [row["id"] for row in self.listing(server) if row["client_id"] == client.name and row["id"] not in known]
        if len(new) != 1 or not token.startswith("bk1_"):
            raise BrainError(f"cannot tell which credential was just issued to {client.name}; run this again")
        if client.projects:
            self._set_scope(tools, owner_url, new[0], client.projects)
        self._await_acceptance(client, server, token)
        self._keyring.write_private(self.file(client.name), EnvFile().edited({TOKEN: token, CREDENTIAL: new[0]}))
        return str(new[0])

    def _await_acceptance(self, client: Client, server: Container, token: str) -> None:
        deadline = time.monotonic() + self._stack.session.host.ready_timeout
        while probe.get_own(server.spec, "/mcp", token)[0] == 401:
            if time.monotonic() > deadline:
                raise BrainError(f"the server refuses the new credential of {client.name}; the old one stays valid")
            time.sleep(0.2)
