"""Migrate brain-v42's database and replace its servers together, and undo both if that fails."""

from __future__ import annotations

import json
import re
import secrets
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ...._base.clock import now
from ...._base.errors import BrainError, Fault, Refused
from ...._deploy import probe
from ...._docker.helper import execute
from ...._docker.spec import Container, Spec
from ...._state.companions import UndoNotes
from .. import postgres
from ..companion import DATABASE, DUMP, Companion, RestoreSource
from ..postgres import Postgres
from ..service import Service
from ..stack import new_stamp, tool_container
from .services import APP_PASSWORD, APP_ROLE, NEO4J, SCHEME, SERVER

_STEP = re.compile(r"^.+? -> ([^\s,]+)((?: \([a-z ]+\))*),", re.MULTILINE)
_GRAPH = "GRAPH_PROJECTOR_ENABLED"
# Migration 024 makes this role, unless it exists, with a login whose password is its name.
_READER_ROLE = "codex_ro"
# brain-v42-migrate ends by checking that the database is like its makers' own, which no other site's is.
_CONTRACT_NOT_PROVEN = "recovery_contract_not_proven"
_MIGRATE = 'umask 077; printf %s "$PASSWORD" >"$BRAIN_APP_PASSWORD_FILE"; brain-v42-migrate 2>&1 || echo "$0"'
_FAILED = "brain-v42-migrate failed"
_HEAD = r"""
SELECT to_regclass('alembic_version') IS NOT NULL AS found \gset
\if :found
SELECT concat('head:', string_agg(version_num, '+')) FROM alembic_version;
\else
SELECT 'head:';
\endif
"""


@dataclass(frozen=True)
class ImageMigrations:
    """The Alembic revisions that an image holds, and the last of them."""

    head: str
    revisions: frozenset[str]

    @classmethod
    def from_history(cls, history: str) -> ImageMigrations:
        """Read what `alembic history` prints."""
        steps = _STEP.findall(history)
        heads = [revision for revision, marks in steps if "(head)" in marks]
        if len(heads) != 1:
            raise BrainError(f"the image's migrations have {len(heads)} heads, and an upgrade needs exactly one")
        return cls(heads[0], frozenset(revision for revision, _ in steps))


def live_head(postgres: Postgres) -> str:
    """The schema head that the database is at. Empty if it was never migrated."""
    answer = postgres.sql(_HEAD)
    # No answer must never pass for an empty database, which is migrated with no dump.
    if not answer.startswith("head:"):
        raise BrainError("PostgreSQL did not say which schema head it is at")
    return answer.removeprefix("head:")


def served_head(server: Container) -> str:
    """The schema head of a running server's image, which /health gives even when the server is degraded."""
    _, body = probe.get_own(server.spec, "/health", read_body=True)
    try:
        return str(json.loads(body)["alembic_head"])
    except (ValueError, KeyError, TypeError):
        raise probe.NoAnswer("/health does not name a schema head") from None


class Upgrade:
    """Raises `Refused` if the database's schema is newer than the image's. `source` is a backup to restore."""

    def __init__(self, system: Companion, image: str, source: RestoreSource | None) -> None:
        self._stack, self._swapper, self._keyring = system.stack, system.swapper, system.keyring
        self._system = system
        self._database, self._image, self._source = system.database, image, source
        # None while PostgreSQL cannot be asked, and while the image's pull is pending.
        self.head = self._head()
        self._migrations = self._read_migrations()
        self._refuse_newer()

    def _head(self) -> str | None:
        if self._source:
            return str(self._source.metadata.facts["head"])
        if self._stack.running(postgres.NAME):
            return live_head(self._database)
        return None if any(self._database.data.glob("*")) else ""

    def _read_migrations(self) -> ImageMigrations | None:
        stack, server = self._stack, self._stack.running(SERVER)
        if (image := stack.image(self._image)) is None:
            return None
        if server and (stack.runs(server, self._image) or SERVER not in self._swapper.follows_tag):
            # The usual case starts no container.
            with suppress(probe.NoAnswer):
                if (head := served_head(server)) == self.head:
                    return ImageMigrations(head, frozenset([head]))
        with tool_container(stack.session, image.id) as tools:
            return ImageMigrations.from_history(
                execute(stack.engine, tools, "list the image's migrations", "alembic", "history")
            )

    def _refuse_newer(self) -> None:
        head, shipped = self.head, self._migrations
        if head and shipped and head not in shipped.revisions:
            holder, way_out = ("the backup", "") if self._source else ("the database", ", or restore an older backup")
            problem = (
                f"{holder} is at schema {head}, which is newer than this image's {shipped.head} or unknown to it. "
                f"Schemas only move forward: use an image that has {head}{way_out}"
            )
            raise Refused([Fault("", "brain_v42_image", problem)])

    def deploy(self, servers: list[Service], remove: list[str]) -> None:
        """Call it once PostgreSQL runs, or in check mode would."""
        stack, database, source = self._stack, self._database, self._source
        if self.head is None:
            self.head = self._head()
            self._refuse_newer()
        logins = database.logins() if stack.running(postgres.NAME) else {}
        self._set_owner_password(logins)
        self._close_reader_login(logins)
        password = self._keyring.get(APP_PASSWORD)
        new_login = bool(logins) and not postgres.matches(logins.get(APP_ROLE, ""), password)
        server, before = servers[0], stack.live.get(SERVER)
        has_graph, is_graph_new = _GRAPH in server.env, stack.directory / NEO4J in stack.created
        reason = f"the password of {APP_ROLE} changed" if new_login else ""
        if has_graph and is_graph_new:
            reason = "Neo4j has to be filled"
        if reason and not self._swapper.follows_tag:
            # The servers are recreated after all, and so get the image that their tag has now.
            self._swapper.follows_tag = {each.name for each in servers}
            self._migrations = self._read_migrations()
            self._refuse_newer()
        restoring, migrating = self._load_backup(), self._plan_migration()
        why = restoring or migrating or reason
        swaps_server = bool(why or self._swapper.causes(server))

        def while_stopped() -> None:
            if source:
                self._swapper.note(restore=source.stamp)
                database.switch_to_loaded(source.stamp)
            if new_login:
                self._swapper.note(login=logins.get(APP_ROLE, ""))
            if swaps_server:
                self._migrate(server, is_behind=bool(migrating))
            if source or (migrating and self._dumps_first):
                self._swapper.note(rows=database.count_rows())
            if new_login:
                database.set_password(APP_ROLE, password)
            if has_graph and swaps_server:
                was_projecting = before is not None and _GRAPH in before.spec.env
                _prepare_graph(self._system, stack.spec(server), rebuild=is_graph_new or not was_projecting)

        self._swapper.deploy(
            servers, remove=remove, force={each.name: why for each in servers if why}, while_stopped=while_stopped
        )

    def _set_owner_password(self, logins: dict[str, str]) -> None:
        """No server logs in as the owner, so this needs no restart."""
        owner, password = self._database.name, self._keyring.get(postgres.OWNER_PASSWORD)
        differs = logins and not postgres.matches(logins[owner], password)
        if differs and self._stack.will(f"set the password of {owner}", "its file has another"):
            self._database.set_password(owner, password)

    def _close_reader_login(self, logins: dict[str, str]) -> None:
        is_open = postgres.matches(logins.get(_READER_ROLE, ""), _READER_ROLE)
        if is_open and self._stack.will(f"turn off the login of {_READER_ROLE}", "its password is the published one"):
            self._database.sql(f"ALTER ROLE {_READER_ROLE} NOLOGIN PASSWORD NULL")

    def _create_roles(self, *roles: str) -> None:
        for role in set(roles) - self._database.logins().keys():
            self._database.sql(f"CREATE ROLE {role} NOLOGIN")

    def _load_backup(self) -> str:
        """Load the backup while the servers still run. Returns the reason to recreate them, if there is a backup."""
        if (source := self._source) is None:
            return ""
        if self._stack.will("restore the database", source.metadata.description):
            source.unpack({DATABASE: source.scratch / DATABASE})
            self._create_roles(APP_ROLE, _READER_ROLE)  # A dump grants them rights, and holds no roles.
            self._database.load(source.scratch / DATABASE / DUMP)
        return "the database is restored"

    def _plan_migration(self) -> str:
        if self._migrations is None or self.head is None:
            self._stack.will("migrate the database if it is behind", "the heads cannot be compared yet")
        elif self.head != self._migrations.head:
            why = f"schema {self.head or 'none'} -> {self._migrations.head}"
            self._stack.will("dump and migrate the database" if self._dumps_first else "migrate the database", why)
            return why
        return ""

    @property
    def _dumps_first(self) -> bool:
        return bool(self.head) and not self._source

    def _migrate(self, server: Service, *, is_behind: bool) -> None:
        """Run upstream's migration command, which also sets the limits of the servers' role and records the schema."""
        stack = self._stack
        if is_behind and self._dumps_first:
            self._database.dump(dump := stack.directory / "dumps" / f"{new_stamp()}.dump")
            self._swapper.note(dump=str(dump), head=self.head)
            stack.report.notes.append(f"The dump at schema {self.head} is {dump}.")
        env = {key: value for key, value in server.env.items() if key.upper().startswith(("PG_", "BRAIN_PG_"))}
        env.update(POSTGRES_URL=self._database.url(SCHEME), BRAIN_ALEMBIC_ALLOW_PROD="true")
        env.update(PASSWORD=self._keyring.get(APP_PASSWORD), BRAIN_APP_PASSWORD_FILE="/tmp/password")
        with tool_container(stack.session, self._image, stack.network) as tools:
            run = partial(execute, stack.engine, tools, "migrate the database", env=env)
            if not self.head:
                # The command refuses a database that is at no revision at all.
                self._create_roles(_READER_ROLE)
                run("alembic", "upgrade", "+1")
            output = run("sh", "-c", _MIGRATE, _FAILED)
            if _FAILED in output and _CONTRACT_NOT_PROVEN not in output:
                # It hides why a migration failed, and Alembic does not.
                run("alembic", "upgrade", "head")
                last = stack.session.redactor.scrub(" ".join(output.splitlines()[-2:]))
                stack.report.warnings.append(f"brain_v42: {APP_ROLE} may lack its limits: {last}")


def _prepare_graph(system: Companion, server: Spec, *, rebuild: bool) -> None:
    """Upstream's bootstrap needs a restore's mark on the database, and rebuilds Neo4j once for each digest in one."""
    database, stack = system.database, system.stack
    comment = f"SELECT shobj_description(oid, 'pg_database') FROM pg_database WHERE datname = '{database.name}'"
    if rebuild or not database.sql(comment).startswith("brain-v42-restore "):
        mark = f"brain-v42-restore sha256={secrets.token_hex(32)} at={now()}"
        database.sql(f"COMMENT ON DATABASE {database.name} IS '{mark}'")
    with tool_container(stack.session, server.image, stack.network, mounts=server.mounts) as tools:
        execute(stack.engine, tools, "prepare the graph", "brain-v42-graph-bootstrap", env=server.env)


def undo(system: Companion, notes: UndoNotes, *, may_rewind: bool) -> None:
    """Never downgrades. A database that was migrated is set aside, and a new one is loaded from the dump."""
    database, stack = system.database, system.stack
    system.swapper.start_stopped([postgres.NAME])
    if notes.restore:
        (database.undo_restore if may_rewind else database.finish_restore)(str(notes.restore))
    elif notes.dump:
        failed, added = database.name_for("failed", Path(notes.dump).stem), _rows_added(database, notes)
        if live_head(database) != notes.head and may_rewind:
            database.load(Path(notes.dump))
            database.exchange(failed)
        if database.exists(failed):
            since = f", with the {added} rows that were stored since," if added else ""
            stack.tell(f"The dump is back in use. The migrated data{since} is in the database {failed}.")
        elif live_head(database) != notes.head:
            stack.tell(f"The old server has run on the migrated data, which stays. The data before is in {notes.dump}.")
    database.set_login(APP_ROLE, notes.login)
    old = stack.live.get(SERVER)
    if old and _GRAPH in old.spec.env and may_rewind and (notes.restore or notes.dump):
        # Neo4j may hold what the data that was set aside projected into it.
        try:
            _prepare_graph(system, replace(old.spec, image=stack.image_of(old)), rebuild=True)
        except BrainError as error:
            stack.report.warnings.append(f"brain_v42: the graph may not match the database: {error}")


def undo_loses_rows(system: Companion, notes: UndoNotes) -> bool:
    system.swapper.start_stopped([postgres.NAME])
    return bool(notes.restore or notes.dump) and _rows_added(system.database, notes) > 0


def _rows_added(database: Postgres, notes: UndoNotes) -> int:
    """How many rows the new server has added. Without a count from before it started, all may be its own."""
    is_rewound = notes.dump and live_head(database) == notes.head
    return 0 if is_rewound else max(0, database.count_rows() - notes.rows)


def clean_up(system: Companion, notes: UndoNotes) -> None:
    if notes.restore:
        system.database.finish_restore(str(notes.restore))
    if notes.dump:
        for old in sorted(Path(notes.dump).parent.glob("*.dump"))[: -system.session.host.keep]:
            old.unlink()
