"""Keep credentials on a brain host: under its lock, in its state and journal, and deployed by its engine."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from ..._base.errors import BrainError
from ..._deploy.converge import converge_in
from ..._deploy.recovery import recover
from ..._docker.fleet import survey
from ..._files.atomic import make_directory
from ..._files.envfile import env_file_at
from ..._plan.request import Request
from ..._session.session import Session
from ..._settings.host import Host
from ..._settings.instance import Instance
from ..._settings.validate import parse_host
from ..._state.identities import CredentialRecord, IdentityRecords
from ..._state.records import stored_settings
from .credential_files import CredentialFiles
from .credentials import DeployResult, HostCredentials, Update, apply_updates, credential_markers
from .directory_storage import machine_name


class HostStorage:
    def __init__(self, host: Host, request: Request) -> None:
        self._host, self._request = host, request
        self._instances = {instance.name: instance for instance in host.instances}

    def read(self, names: Sequence[str]) -> HostCredentials:
        with Session(self._host, replace(self._request, check=True)) as session:
            section, live = _records(session), survey(session.engine, self._host.prefix).containers
            held = {
                name: self._files(session, name).read(
                    section.records.get(name, CredentialRecord()), self._host.instance_secrets.get(name, ())
                )
                for name in names
            }
            return HostCredentials(
                section.owner, held, {name: credential_markers(one.spec.env) for name, one in live.items()}
            )

    def write(self, updates: Mapping[str, Update]) -> list[str]:
        with Session(self._host, self._request) as session:
            recover(session)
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
        """With the settings and images in force: a rotation is no time for an edit or an upgrade to go live."""
        try:
            with Session(self._host, self._request) as session:
                recover(session)
                live = survey(session.engine, self._host.prefix).containers
                host = parse_host({**stored_settings(session.state, {*live, *names}), "only": list(names)})
                last = {name: record.image_id for name, record in session.state.instances.items()}
                last.update({name: container.image_id for name, container in live.items()})
                images = {name: last[name] for name in names if last.get(name)}
                session.retarget(host, replace(self._request, from_inventory=False, emergency=emergency, images=images))
                report = converge_in(session)
        except BrainError as error:
            return DeployResult(failure=str(error))
        logs = [f"  {row.name} | {line}" for row in report.rows for line in row.log]
        missing_prerequisites = [
            f"run site first: {reason}" for reasons in report.missing_prerequisites.values() for reason in reasons
        ]
        happened = {
            row.name: f"brain {row.happened}{'; it had to be killed, and may have lost data' if row.killed else ''}"
            for row in report.rows
            if row.result
        }
        return DeployResult(happened, "\n".join([*missing_prerequisites, *report.errors, *logs]))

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
