"""Keep credentials on a brain host: under its lock, in its state and journal, and deployed by its engine."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from .._docker.fleet import survey
from .._errors import BrainError
from .._files.atomic import make_directory
from .._files.envfile import env_file_at
from .._host.converge import converge_in
from .._host.session import Session
from .._host.stored import stored_settings
from .._plan.request import Request
from .._settings.host import Host, parse_host
from .._settings.instance import Instance
from .directory import machine_name
from .holdings import Deployed, Holdings, Record, Update, advance, marks
from .planning import FEATURE
from .shelf import Shelf


class HostKeeper:
    def __init__(self, host: Host, request: Request) -> None:
        self._host, self._request = host, request
        self._instances = {instance.name: instance for instance in host.instances}

    def read(self, names: Sequence[str]) -> Holdings:
        with Session(self._host, replace(self._request, check=True)) as session:
            section, live = _section(session), survey(session.engine, self._host.prefix).containers
            held = {
                name: self._shelf(session, name).read(
                    Record(**section["records"].get(name, {})), self._host.instance_secrets.get(name, ())
                )
                for name in names
            }
            return Holdings(section["owner"], held, {name: marks(one.spec.env) for name, one in live.items()})

    def write(self, updates: Mapping[str, Update]) -> list[str]:
        with Session(self._host, self._request) as session:
            session.begin_changes()
            make_directory(session.layout.secrets, session.layout.account, 0o700)
            accepted = advance(_section(session)["records"], updates)
            for name, update in accepted.items():
                self._shelf(session, name).put(update)
            session.save()
            mounted = {path for container in session.containers() for path in container.reads}
            for name, update in accepted.items():
                self._shelf(session, name).tidy(update, in_use=mounted.__contains__)
                for change in update.changes:
                    session.journal.add(name, "identity", change)
        return sorted(updates.keys() - accepted.keys())

    def deploy(self, names: Sequence[str], *, emergency: bool) -> Deployed:
        """With the settings and images in force: a rotation is no time for an edit or an upgrade to go live."""
        try:
            with Session(self._host, self._request) as session:
                live = survey(session.engine, self._host.prefix).containers
                host = parse_host({**stored_settings(session.state, {*live, *names}), "only": list(names)})
                last = {name: record.image_id for name, record in session.state.instances.items()}
                last.update({name: container.image_id for name, container in live.items()})
                images = {name: last[name] for name in names if last.get(name)}
                session.retarget(host, replace(self._request, from_inventory=False, emergency=emergency, images=images))
                report = converge_in(session)
        except BrainError as error:
            return Deployed(failure=str(error))
        logs = [f"  {row.name} | {line}" for row in report.rows for line in row.log]
        lacks = [f"run site first: {reason}" for reasons in report.lacks.values() for reason in reasons]
        happened = {
            row.name: f"brain {row.happened}{'; it had to be killed, and may have lost data' if row.killed else ''}"
            for row in report.rows
            if row.result
        }
        return Deployed(happened, "\n".join([*lacks, *report.errors, *logs]))

    def copies(self, keys: Collection[str]) -> list[str]:
        """Where the host's env files still hold one of these provider keys."""
        with Session(self._host, replace(self._request, check=True), needs_engine=False) as session:
            layout = session.layout
        files = {layout.env_file, *map(layout.secrets_file, self._host.instances), *layout.secrets.glob("*.env")}
        return [f"{key} in {path}" for path in sorted(files) for key in keys if env_file_at(path).values.get(key)]

    def _shelf(self, session: Session, name: str) -> Shelf:
        layout = session.layout
        secrets_file = layout.secrets_file(self._instances.get(name) or Instance(name))
        return Shelf(secrets_file, layout.secrets / "keys" / name, layout.account)


def _section(session: Session) -> dict[str, Any]:
    first = {"owner": machine_name(session.layout.state), "records": {}}
    section: dict[str, Any] = session.state.features.setdefault(FEATURE, first)
    return section
