"""Install, upgrade, restore and measure brain-v42."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ..._deploy import probe
from ..._deploy.gate import NotReady
from ..._docker.spec import Container
from ..._errors import BrainError, Fault, Refused
from ..._host.session import Session
from ..._status.model import ALIVE, BROKEN
from .. import postgres
from ..companion import DATABASE, DUMP, Companion, Source
from ..health import Signal
from ..kinds import V42, V42_CLIENTS, V42_PASSWORDS
from ..service import Service, ask_unpublished, expect, same_image, url_of
from ..stack import stamp
from ..swap import Notes
from ..tools import execute, toolbox
from . import services
from .clients import Clients
from .schema import Shipped, live_head, served_head
from .services import APP_PASSWORD, APP_ROLE, METRICS, NEO4J, SCHEME, SERVER
from .settings import Settings


class BrainV42(Companion):
    def __init__(self, session: Session, settings: Settings, rotate: Collection[str] = ()) -> None:
        super().__init__(session, V42, settings)
        self.settings, self._rotate = settings, rotate
        self.database = postgres.Postgres(self.stack, self.keyring, "brain")
        self.clients = Clients(self.stack, self.keyring)
        self._dumps = self.stack.directory / "dumps"
        keys = (each.key for each in (settings.embeddings, settings.reranker) if each)
        session.redactor.add(*settings.secret_env.values(), *keys)

    @property
    def python_image(self) -> str:
        return self.settings.image if self.stack.image(self.settings.image) else self.stack.live[SERVER].image_id

    def services(self) -> tuple[list[Service], list[Service]]:
        parts = (self.settings, self.keyring, self.database)
        return services.stores(*parts), services.applications(*parts)

    def problem(self, service: str, container: Container) -> str | None:
        if service == postgres.NAME:
            return self.database.problem(container)
        if service == NEO4J:
            return expect("/", ask_unpublished(container, 7474, "/"))
        route = "/healthz" if service == METRICS else "/health"
        problem = expect(route, probe.get_own(container.spec, route)[0])
        if service == SERVER and not problem and (status := probe.get_own(container.spec, "/mcp")[0]) != 401:
            raise NotReady(f"it answers {status}, not 401, to a client with no bearer")
        return problem

    def converge(self, source: Source | None) -> None:
        stack, settings = self.stack, self.settings
        for name in (postgres.OWNER_PASSWORD, APP_PASSWORD) if V42_PASSWORDS in self._rotate else ():
            self.keyring.rotate(name)
        stores, applications = self.services()
        stack.refuse_conflicts([*stores, *applications])
        stack.pull([*stores, *applications])
        head = self._head(source)
        shipped = self._shipped(head)
        self._refuse_newer(head, shipped, source)
        self.keyring.write()
        stack.lay_out(stores)
        self.swapper.deploy(stores)
        if head is None:
            self._refuse_newer(head := self._head(source), shipped, source)
        self._deploy(applications, self.unwanted([*stores, *applications]), head, shipped, source)
        for path, content in source.secrets.items() if source else ():
            if stack.will(f"write {path}", "from the backup"):
                self.keyring.write_private(path, content)
        if stack.check and (source or (head and not stack.running(SERVER)) or head is None):
            stack.report.notes.append("The credentials can be compared only once the server runs on its data.")
            return
        rotate = settings.rotate_clients or [each.name for each in settings.clients]
        self.clients.converge(
            settings.clients, rotate if V42_CLIENTS in self._rotate else (), self.database.url(SCHEME)
        )
        if "create mcp" in stack.report.changes:
            url = url_of(settings.bind, settings.port)
            stack.report.notes.append(f"MCP is at {url}/mcp, and the tokens are in {self.clients.directory}.")

    def _head(self, source: Source | None) -> str | None:
        """The head of the data that is to be served. None while PostgreSQL cannot be asked."""
        if source:
            return str(source.header["head"])
        if self.stack.running(postgres.NAME):
            return live_head(self.database)
        return None if any(self.database.data.glob("*")) else ""

    def _shipped(self, head: str | None) -> Shipped | None:
        """None while the image's pull is pending."""
        stack, server = self.stack, self.stack.running(SERVER)
        if (image := stack.image(self.settings.image)) is None:
            return None
        with suppress(probe.NoAnswer):
            if head and server and same_image(image, stack.image(server.image_id)) and served_head(server) == head:
                return Shipped(head, frozenset([head]))
        with toolbox(self.session, image.id) as box:
            return Shipped.from_history(execute(stack.engine, box, "list the image's migrations", "alembic", "history"))

    def _refuse_newer(self, head: str | None, shipped: Shipped | None, source: Source | None) -> None:
        if head and shipped and head not in shipped.revisions:
            problem = (
                f"{'the backup' if source else 'the database'} is at schema {head}, which is newer than this image's "
                f"{shipped.head} or unknown to it. Schemas only move forward: use an image that has {head}"
            )
            raise Refused([Fault("", "brain_v42_image", problem + ("" if source else ", or restore an older backup"))])

    def _deploy(
        self,
        servers: list[Service],
        remove: list[str],
        head: str | None,
        shipped: Shipped | None,
        source: Source | None,
    ) -> None:
        stack, database, why = self.stack, self.database, ""
        logins = database.logins() if stack.running(postgres.NAME) else {}
        owner, app = self.keyring.get(postgres.OWNER_PASSWORD), self.keyring.get(APP_PASSWORD)
        if (
            logins
            and not postgres.matches(logins[database.name], owner)
            and stack.will("set the password of brain", "its file has another")
        ):
            database.set_password(database.name, owner)
        if new_login := bool(logins) and not postgres.matches(logins.get(APP_ROLE, ""), app):
            why = f"the password of {APP_ROLE} changed"
        if source and stack.will("restore the database", why := f"the backup of {source.header['taken']}"):
            source.unpack({DATABASE: source.scratch / DATABASE})
            if APP_ROLE not in logins:
                database.sql(f"CREATE ROLE {APP_ROLE}")  # The dump grants it rights, and holds no roles.
            database.load(source.scratch / DATABASE / DUMP)
        migrate = shipped is not None and head is not None and head != shipped.head
        if shipped and migrate:
            why = f"schema {head or 'none'} -> {shipped.head}"
            stack.will("dump and migrate the database" if head and not source else "migrate the database", why)
        elif shipped is None or head is None:
            stack.will("migrate the database if it is behind", "the heads cannot be compared yet")

        def between() -> None:
            if source:
                self.swapper.note(restore=source.stamp)
                database.put_loaded_in_use(source.stamp)
            if migrate:
                self._migrate(dump_first=head if head and not source else "")
            if new_login or migrate:
                self.swapper.note(login=logins.get(APP_ROLE, ""))
                database.set_password(APP_ROLE, app)
            if self.settings.graph:
                self._bootstrap_graph(servers[0])

        force = {server.name: why for server in servers if why}
        self.swapper.deploy(servers, remove=remove, force=force, between=between)
        if source and not stack.check:
            database.settle_restore(source.stamp)
        for old in sorted(self._dumps.glob("*.dump"))[: -self.session.host.keep] if migrate and not stack.check else ():
            old.unlink()

    def _migrate(self, dump_first: str) -> None:
        stack = self.stack
        if dump_first:
            self.database.dump(dump := self._dumps / f"{stamp()}.dump")
            self.swapper.note(dump=str(dump), head=dump_first)
            stack.report.notes.append(f"The dump at schema {dump_first} is {dump}.")
        env = {"POSTGRES_URL": self.database.url(SCHEME), "BRAIN_ALEMBIC_ALLOW_PROD": "true"}
        # Not brain-v42-migrate, which refuses a database that did not start from its makers' own dump.
        with toolbox(self.session, self.settings.image, stack.network) as box:
            execute(stack.engine, box, "migrate the database", "alembic", "upgrade", "head", env=env)

    def _bootstrap_graph(self, server: Service) -> None:
        with toolbox(self.session, server.image, self.stack.network, mounts=server.mounts) as box:
            execute(self.stack.engine, box, "prepare the graph", "brain-v42-graph-bootstrap", env=server.env)

    def rewind(self, notes: Notes) -> None:
        database = self.database
        self.swapper.revive([postgres.NAME])
        if "restore" in notes:
            database.take_back_restore(notes["restore"])
        elif "dump" in notes and live_head(database) != notes["head"]:
            dump = Path(notes["dump"])
            database.load(dump)
            database.exchange(failed := database.name_for("failed", dump.stem))
            self.stack.report.notes.append(f"The dump is back in use. The migrated data is in the database {failed}.")
        database.set_login(APP_ROLE, notes.get("login", ""))

    def own_signals(self) -> Iterator[Signal]:
        server, heads = self.stack.running(SERVER), {}
        for side, measure in (
            ("database", lambda: live_head(self.database)),
            ("image", lambda: served_head(self._up(server))),
        ):
            try:
                heads[side] = measure() or "none"
            except BrainError as error:
                heads[side] = f"unreadable ({' '.join(str(error).split())})"
        detail = f"the database is at {heads['database']}, the image at {heads['image']}"
        if any(head.startswith("unreadable") for head in heads.values()):
            yield Signal("schema", BROKEN, detail)
        elif heads["database"] != heads["image"]:
            fix = (
                "run site, which migrates a database that is behind; for one that is ahead, set a newer brain_v42_image"
            )
            yield Signal("schema", BROKEN, f"mismatch: {detail}", fix)
        else:
            yield Signal("schema", ALIVE, detail)
        try:
            status = probe.get_own(self._up(server).spec, "/mcp")[0]
            yield Signal("auth", ALIVE if status == 401 else BROKEN, f"a request with no bearer gets {status}")
        except BrainError as error:
            yield Signal("auth", BROKEN, f"unreadable ({error})")

    @staticmethod
    def _up(server: Container | None) -> Container:
        if server is None:
            raise BrainError("the server is not running")
        return server

    @contextmanager
    def export(self, scratch: Path) -> Iterator[tuple[dict[str, Path], dict[str, Any]]]:
        self.database.dump(scratch / DATABASE / DUMP)
        yield {DATABASE: scratch / DATABASE}, {"head": live_head(self.database)}

    def handed_out(self) -> list[Path]:
        return sorted(self.clients.directory.glob("*.env"))
