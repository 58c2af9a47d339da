"""The stand-in schema of brain-v42, and the environment in which real Alembic applies it."""

import asyncio
import os
import sys

FIRST = [
    "CREATE EXTENSION vector",
    "CREATE EXTENSION pg_stat_statements",
    "SELECT FROM pg_stat_statements",
    "CREATE TABLE notes (id serial PRIMARY KEY, text text, embedding vector(3))",
    """CREATE TABLE brain_client_credentials (
        id uuid DEFAULT gen_random_uuid(), client_id text, families text[], issuers text[], allowed_projects text[],
        digest text, revoked_at timestamptz
    )""",
    "CREATE TABLE brain_schema_compat (schema_head text PRIMARY KEY)",
    "CREATE TABLE graph_projection_leases (last_completed_recovery_id text)",
]
_UNLESS_THERE = "DO $$ BEGIN CREATE ROLE {}; EXCEPTION WHEN duplicate_object THEN NULL; END $$"
READER_ROLE = [_UNLESS_THERE.format("codex_ro LOGIN PASSWORD 'codex_ro'"), "GRANT SELECT ON notes TO codex_ro"]
RUNTIME_ROLE = [
    _UNLESS_THERE.format("brain_app NOLOGIN"),
    "GRANT ALL ON graph_projection_leases TO brain_app",
    "GRANT SELECT, INSERT ON notes TO brain_app",
    "GRANT USAGE ON notes_id_seq TO brain_app",
    "GRANT SELECT ON brain_client_credentials TO brain_app",
]
STEPS = {"001": FIRST, "024": READER_ROLE, "064": RUNTIME_ROLE, "065": ["ALTER TABLE notes ADD COLUMN project text"]}
STUMBLES, DELETES = ["DELETE FROM notes", "SELECT 1 / 0"], ["DELETE FROM notes"]


def run():
    from alembic import context
    from sqlalchemy import make_url
    from sqlalchemy.ext.asyncio import create_async_engine

    url = make_url(os.environ["POSTGRES_URL"])
    if not all((url.host, url.port, url.username, url.password, url.database)) or url.query:
        sys.exit("POSTGRES_URL needs a host, port, user, password and database, and no query")
    if url.database == "brain" and os.environ.get("BRAIN_ALEMBIC_ALLOW_PROD") not in ("1", "true", "yes"):
        sys.exit("the database brain needs BRAIN_ALEMBIC_ALLOW_PROD")

    def migrate(connection):
        context.configure(connection=connection)
        with context.begin_transaction():
            context.run_migrations()

    async def connect():
        async with create_async_engine(url).connect() as connection:
            await connection.run_sync(migrate)

    asyncio.run(connect())
