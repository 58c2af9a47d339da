"""Install, upgrade, restore and measure brain-v42."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ...._base.errors import BrainError
from ...._deploy import probe
from ...._deploy.gate import NotReady
from ...._docker.spec import Container
from ...._session.session import Session
from ...._settings.brain_v42 import Settings
from ...._settings.companions import V42, V42_CLIENTS, V42_PASSWORDS
from ...._settings.status import ALIVE, BROKEN
from ...._state.companions import UndoNotes
from ...status.report import unreadable
from .. import postgres
from ..companion import DATABASE, DUMP, Companion, RestoreSource, Signal
from ..service import Service, private_status, unless_ok, url_of
from . import jobs, services, upgrade
from .clients import Clients
from .services import APP_PASSWORD, METRICS, NEO4J, SCHEME, SERVER
from .upgrade import live_head, served_head


class BrainV42(Companion):
    def __init__(self, session: Session, settings: Settings, rotate: Collection[str] = ()) -> None:
        super().__init__(session, V42, "brain", settings)
        self.settings, self._rotate = settings, rotate
        self.clients = Clients(self.stack, self.keyring, self.database)
        keys = (each.key for each in (settings.embeddings, settings.reranker) if each)
        session.redactor.add(*settings.secret_env.values(), *keys)

    @property
    def python_image(self) -> str:
        return self.stack.usable_image(self.settings.image, SERVER)

    def services(self) -> tuple[list[Service], list[Service]]:
        parts = (self.settings, self.keyring, self.database)
        server = self.stack.live.get(SERVER)
        return services.databases(*parts), services.applications(*parts, server.spec.env if server else {})

    def problem(self, service: str, container: Container) -> str | None:
        if service == postgres.NAME:
            return self.database.problem(container)
        if service == NEO4J:
            return unless_ok("/", private_status(container, 7474, "/"))
        route = "/healthz" if service == METRICS else "/health"
        problem = unless_ok(route, probe.get_own(container.spec, route)[0])
        if service == SERVER and not problem and (status := probe.get_own(container.spec, "/mcp")[0]) != 401:
            raise NotReady(f"it answers {status}, not 401, to a client with no bearer")
        return problem

    def converge(self, source: RestoreSource | None) -> None:
        stack, settings = self.stack, self.settings
        if V42_PASSWORDS in self._rotate:
            self.keyring.rotate(postgres.OWNER_PASSWORD, APP_PASSWORD)
        databases, applications = self.validated_services(source)
        stack.pull([*databases, *applications])
        change = upgrade.Upgrade(self, settings.image, source)
        self.keyring.write()
        stack.create_directories_and_network(databases)
        self.swapper.deploy(databases)
        change.deploy(applications, self.services_to_remove([*databases, *applications]))
        for path, content in source.secrets.items() if source else ():
            if stack.will(f"write {path}", "from the backup"):
                self.keyring.write_private(path, content)
        if stack.check and (source or (change.head != "" and not all(map(stack.running, (postgres.NAME, SERVER))))):
            stack.report.notes.append("The credentials can be compared only once the server runs on its data.")
            return
        rotate = settings.rotate_clients or [each.name for each in settings.clients]
        self.clients.converge(
            settings.clients, rotate if V42_CLIENTS in self._rotate else (), self.database.url(SCHEME)
        )
        if "create mcp" in stack.report.changes:
            url = url_of(settings.bind, settings.port)
            stack.report.notes.append(f"MCP is at {url}/mcp, and the tokens are in {self.clients.directory}.")

    def undo(self, notes: UndoNotes, *, may_rewind: bool) -> None:
        upgrade.undo(self, notes, may_rewind=may_rewind)

    def undo_loses_rows(self, notes: UndoNotes) -> bool:
        return upgrade.undo_loses_rows(self, notes)

    def clean_up(self, notes: UndoNotes) -> None:
        upgrade.clean_up(self, notes)

    def own_signals(self) -> Iterator[Signal]:
        try:
            yield self._schema_signal()
        except BrainError as error:
            yield Signal("schema", BROKEN, unreadable(" ".join(str(error).split())))
        try:
            status = probe.get_own(self._server().spec, "/mcp")[0]
            yield Signal("auth", ALIVE if status == 401 else BROKEN, f"a request with no bearer gets {status}")
        except BrainError as error:
            yield Signal("auth", BROKEN, unreadable(error))
        yield from jobs.signals(self.stack, self.settings)

    def _schema_signal(self) -> Signal:
        live = live_head(self.database) or "none"
        try:
            shipped = served_head(self._server())
        except BrainError as error:
            return Signal("schema", BROKEN, f"the database is at {live}; the image's head is {unreadable(error)}")
        if live == shipped:
            return Signal("schema", ALIVE, f"the database and the image are both at {live}")
        fix = "run site, which migrates a database that is behind; for one that is ahead, set a newer brain_v42_image"
        return Signal("schema", BROKEN, f"mismatch: the database is at {live}, the image at {shipped}", fix)

    def _server(self) -> Container:
        if (server := self.stack.running(SERVER)) is None:
            raise BrainError("the server is not running")
        return server

    @contextmanager
    def export(self, scratch: Path) -> Iterator[tuple[dict[str, Path], dict[str, Any]]]:
        self.database.dump(scratch / DATABASE / DUMP)
        yield {DATABASE: scratch / DATABASE}, {"head": live_head(self.database)}

    def client_secret_files(self) -> list[Path]:
        return sorted(self.clients.directory.glob("*.env"))
