"""A stack's PostgreSQL: its container, its logins, and dumps, which are only ever loaded into an empty database."""

from __future__ import annotations

import base64
import hashlib
import hmac
import re
import secrets
from pathlib import Path
from urllib.parse import quote

from ..._base.errors import BrainError
from ..._docker.helper import execute
from ..._docker.spec import Container
from ..._files.atomic import make_directory, rename
from ..._files.space import require_room
from ..._settings.instance import Mount
from .keyring import Keyring
from .service import Service
from .stack import Stack, tool_container

NAME = "postgres"
OWNER_PASSWORD = "postgres-password"
_UID = 999
_DATA, _PASSWORD_FILE = "/var/lib/postgresql/data", "/run/secrets/postgres_password"
_VERIFIER = re.compile(r"SCRAM-SHA-256\$(\d+):([\w+/=]+)\$[\w+/=]+:[\w+/=]+", re.ASCII)


def verifier(password: str, salt: bytes, rounds: int = 4096) -> str:
    """What PostgreSQL stores for a password (RFC 5803). Sent in its place, it keeps that out of logs and statistics."""
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, rounds)
    stored = hashlib.sha256(hmac.digest(salted, b"Client Key", "sha256")).digest()
    parts = (base64.b64encode(part).decode() for part in (salt, stored, hmac.digest(salted, b"Server Key", "sha256")))
    return "SCRAM-SHA-256${}:{}${}:{}".format(rounds, *parts)


def matches(stored: str, password: str) -> bool:
    found = _VERIFIER.fullmatch(stored)
    return found is not None and stored == verifier(password, base64.b64decode(found[2]), int(found[1]))


class Postgres:
    """`name` is both the database and its owner. Names in the SQL here are ours, never a user's."""

    def __init__(self, stack: Stack, keyring: Keyring, name: str) -> None:
        self._stack, self._keyring, self.name = stack, keyring, name
        self._staging = f"{name}_loading"
        self.data = stack.directory / NAME

    def service(self, image: str, *options: str) -> Service:
        env = {
            "POSTGRES_USER": self.name,
            "POSTGRES_DB": self.name,
            "POSTGRES_PASSWORD_FILE": _PASSWORD_FILE,
            "PGDATA": f"{_DATA}/pgdata",
        }
        password = self._keyring.mount(_PASSWORD_FILE, self._keyring.get(OWNER_PASSWORD), _UID, image)
        return Service(
            NAME, image, env, (Mount(str(self.data), _DATA), password), command=("postgres", *options), stop_timeout=120
        )

    def url(self, scheme: str, role: str = "", secret: str = OWNER_PASSWORD) -> str:
        return f"{scheme}://{role or self.name}:{quote(self._keyring.get(secret), safe='')}@{NAME}:5432/{self.name}"

    def problem(self, container: Container) -> str | None:
        try:
            # Over TCP, since the server that the image runs while it initialises listens on the socket alone.
            command = ("pg_isready", "--host=127.0.0.1", f"--username={self.name}")
            execute(self._stack.engine, container.id, "reach it", *command)
        except BrainError:
            return "it accepts no connections"
        return None

    def sql(self, statements: str, database: str = "") -> str:
        script = 'printf %s "$SQL" | psql -XqAt -v ON_ERROR_STOP=1 --username="$0" --dbname="$1"'
        command = ("sh", "-c", script, self.name, database or self.name)
        return execute(
            self._stack.engine, self._container().id, "query PostgreSQL", *command, env={"SQL": statements}
        ).strip()

    def _container(self) -> Container:
        if (found := self._stack.running(NAME)) is None:
            raise BrainError(f"{self._stack.container_name(NAME)} is stopped or paused; run site, or unpause it")
        return found

    def logins(self) -> dict[str, str]:
        """The stored password of each role, or nothing for one that may not log in."""
        rows = self.sql("SELECT rolname, CASE WHEN rolcanlogin THEN rolpassword END FROM pg_authid")
        return dict(row.rpartition("|")[::2] for row in rows.splitlines())

    def set_password(self, role: str, password: str) -> None:
        self.set_login(role, verifier(password, secrets.token_bytes(16)))

    def set_login(self, role: str, stored: str) -> None:
        if _VERIFIER.fullmatch(stored):
            self.sql(f"ALTER ROLE {role} LOGIN PASSWORD '{stored}'")

    def dump(self, path: Path) -> None:
        """Dump the database. The file gets its name only once it is complete and on the disk."""
        make_directory(path.parent, self._stack.session.layout.account, 0o700)
        require_room(int(self.sql("SELECT pg_database_size(current_database())")), path.parent, "a database dump")
        partial = path.with_name("partial")
        try:
            script = 'umask 077 && exec pg_dump --format=custom --file="$0"'
            self._client("dump the database", self.name, partial, "sh", "-c", script, partial)
            rename(partial, path)
        finally:
            partial.unlink(missing_ok=True)

    def load(self, dump: Path) -> None:
        """Load a dump beside the database in use, ready for `exchange`."""
        self._drop_staging()
        self.sql(f"CREATE DATABASE {self._staging} TEMPLATE template0", "postgres")
        try:
            command = ("pg_restore", "--single-transaction", "--no-owner", f"--dbname={self._staging}", dump)
            self._client("load the dump", self._staging, dump, *command)
        except BrainError:
            self._drop_staging()
            raise

    def _drop_staging(self) -> None:
        self.sql(f"DROP DATABASE IF EXISTS {self._staging} WITH (FORCE)", "postgres")

    def exchange(self, aside: str, source: str = "") -> None:
        """In one transaction, call the database in use `aside`, and give `source`, or the one loaded, its name."""
        source = source or self._staging
        statements = f"""
            SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname IN ('{self.name}', '{source}');
            BEGIN;
            ALTER DATABASE {self.name} RENAME TO {aside};
            ALTER DATABASE {source} RENAME TO {self.name};
            COMMIT;
        """
        self.sql(statements, "postgres")

    def count_rows(self) -> int:
        counts = "SELECT format('SELECT count(*) FROM %s', relid::regclass) FROM pg_stat_user_tables \\gexec"
        return sum(map(int, self.sql(counts).split()))

    def exists(self, database: str) -> bool:
        return bool(self.sql(f"SELECT 1 FROM pg_database WHERE datname = '{database}'", "postgres"))

    def name_for(self, kind: str, stamp: str) -> str:
        return f"{self.name}_{kind}_{stamp.lower()}"

    def switch_to_loaded(self, stamp: str) -> None:
        self.exchange(self.name_for("before_restore", stamp))

    def undo_restore(self, stamp: str) -> None:
        before, failed = self.name_for("before_restore", stamp), self.name_for("failed", stamp)
        if self.exists(before):
            self.exchange(failed, before)
        if self.exists(failed):
            self._stack.tell(f"The restored data is in the database {failed}.")

    def finish_restore(self, stamp: str) -> None:
        """Keep the database that a restore replaced, unless it was empty."""
        before = self.name_for("before_restore", stamp)
        if not self.exists(before):
            return
        if self.sql("SELECT 1 FROM pg_stat_user_tables LIMIT 1", before):
            self._stack.tell(f"The data from before is in the database {before}.")
        else:
            self.sql(f"DROP DATABASE {before}", "postgres")

    def _client(self, what: str, database: str, file: Path, *command: str | Path) -> None:
        """Run a client tool as the account that owns the dumps."""
        stack, account = self._stack, self._stack.session.layout.account
        env = {"PGHOST": "127.0.0.1", "PGUSER": self.name, "PGDATABASE": database}
        env["PGPASSWORD"] = self._keyring.get(OWNER_PASSWORD)
        server, mounts = self._container(), (Mount(str(file.parent), str(file.parent)),)
        user = f"{account.uid}:{account.gid}"
        with tool_container(
            stack.session, stack.image_of(server), f"container:{server.id}", mounts=mounts, user=user
        ) as tools:
            execute(stack.engine, tools, what, *command, env=env)
