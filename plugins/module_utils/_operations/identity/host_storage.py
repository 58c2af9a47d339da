"""Keep credentials on a brain host: under its lock, in its state and journal, and deployed by its engine."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from ..._base.errors import BrainError
from ..._deploy.guard import Guard
from ..._deploy.recovery import clear_leftovers, recover
from ..._docker.fleet import survey
from ..._files.atomic import make_directory
from ..._files.envfile import env_file_at
from ..._plan.identities import edited_keys
from ..._plan.request import Request
from ..._session.report import Report
from ..._session.session import Session
from ..._settings.host import Host
from ..._settings.instance import Instance
from ..._state.identities import CredentialRecord, IdentityRecords
from ..rotation.redeploy import aim_at, redeploy
from .credential_files import CredentialFiles
from .credentials import DeployResult, HostCredentials, Update, apply_updates, credential_markers
from .directory_storage import machine_name


class HostStorage:
    def __init__(self, host: Host, request: Request) -> None:
        self._host, self._request = host, request
        self._instances = {instance.name: instance for instance in host.instances}

    def read(self, names: Sequence[str]) -> HostCredentials:
        with Session(self._host, replace(self._request, check=True)) as session:
            edited = [name for name in names if self._was_edited(session, name)]
            guard, live = Guard(session), survey(session.engine, self._host.prefix).containers
            obstacles = {name: guard.hold_on(name) for name in names if name in live}
            obstacles.update(guard.obstacles({name: live[name] for name in edited if name in live}))
            section, deferred = _records(session), session.state.features.rekey.deferred
            stored = {
                name: self._files(session, name).read(
                    section.records.get(name, CredentialRecord()), self._host.instance_secrets.get(name, ())
                )
                for name in names
            }
            return HostCredentials(
                section.owner,
                stored,
                {name: credential_markers(container.spec.env) for name, container in live.items()},
                {name: obstacle for name, obstacle in obstacles.items() if obstacle},
                [name for name, container in live.items() if deferred.get(name) == container.id],
            )

    def _was_edited(self, session: Session, name: str) -> bool:
        identity = self._instances[name].identity if name in self._instances else None
        return bool(
            identity and edited_keys(identity, _records(session).records.get(name, CredentialRecord()).identity)
        )

    def write(self, updates: Mapping[str, Update]) -> list[str]:
        with Session(self._host, self._request) as session:
            clear_leftovers(session)
            session.begin_changes()
            make_directory(session.layout.secrets, session.layout.account, 0o700)
            accepted = apply_updates(_records(session).records, updates)
            for name, update in accepted.items():
                self._files(session, name).write(update)
            session.save()
            mounted = {path for container in session.containers() for path in container.reads}
            for name, update in accepted.items():
                self._files(session, name).remove_unused(update, in_use=mounted.__contains__)
                for change in update.changes:
                    session.journal.add(name, "identity", change)
        return sorted(updates.keys() - accepted.keys())

    def deploy(self, names: Sequence[str], *, emergency: bool) -> DeployResult:
        try:
            with Session(self._host, replace(self._request, emergency=emergency)) as session:
                recover(session)
                aim_at(session, survey(session.engine, self._host.prefix).containers, names, {})
                report = redeploy(session)
        except BrainError as error:
            return DeployResult(failure=str(error))
        logs = [f"  {row.name} | {line}" for row in report.rows for line in row.log]
        happened = {
            row.name: f"brain {row.happened}{'; it had to be killed, and may have lost data' if row.killed else ''}"
            for row in report.rows
            if row.changed
        }
        return DeployResult(
            happened, "\n".join([*report.errors, *logs]), report.warnings, Report(changes=report.changes).actions()
        )

    def journal(self, entries: Sequence[Sequence[str]]) -> None:
        """Each entry is a secret's id, and what was done to it."""
        with Session(self._host, self._request, needs_engine=False) as session:
            session.begin_changes()
            for secret_id, change in entries:
                session.journal.add(secret_id, "provider key", change)

    def copies(self, keys: Collection[str]) -> list[str]:
        """Where the host's env files still hold one of these provider keys."""
        with Session(self._host, replace(self._request, check=True), needs_engine=False) as session:
            layout = session.layout
        files = {layout.env_file, *map(layout.secrets_file, self._host.instances), *layout.secrets.glob("*.env")}
        return [f"{key} in {path}" for path in sorted(files) for key in keys if env_file_at(path).values.get(key)]

    def _files(self, session: Session, name: str) -> CredentialFiles:
        layout = session.layout
        secrets_file = layout.secrets_file(self._instances.get(name) or Instance(name))
        return CredentialFiles(secrets_file, layout.secrets / "keys" / name, layout.account)


def _records(session: Session) -> IdentityRecords:
    section = session.state.features.identities
    section.owner = section.owner or machine_name(session.layout.state)
    return section
