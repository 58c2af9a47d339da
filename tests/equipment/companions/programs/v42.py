"""Stand-ins for the servers and commands of brain-v42."""

import argparse
import datetime
import hashlib
import os
import re
import secrets
import subprocess
import sys
from pathlib import Path

from standins import lifecycle
from standins.wire import die, switch

from .common import answers, query, serve

LOOPBACK = ("127.0.0.1", "localhost", "::1")
AGENT_MATCHES = """
    SELECT 1 FROM brain_client_credentials
    WHERE digest = :'digest' AND (client_id = :'agent' OR issuers && ARRAY[:'agent', '@project'])
"""
GRAPH = ("GRAPH_ENABLED", "GRAPH_LEDGER_WRITE_ENABLED", "GRAPH_PROJECTOR_ENABLED")


def setting(name, default=""):
    return os.environ.get(f"BRAIN_{name}", os.environ.get(name, default))


def refusals():
    if not setting("POSTGRES_URL").startswith("postgresql+asyncpg://"):
        yield "POSTGRES_URL must use postgresql+asyncpg://"
    for name in ("EMBEDDING_TOKEN_FILE", "RERANK_API_KEY_FILE"):
        if setting(name) and not os.access(setting(name), os.R_OK):
            yield f"{name} cannot be read"
    if setting("RERANK_BACKEND") == "none" and any(
        map(setting, ("RERANKER_URL", "RERANK_MODEL", "RERANK_API_KEY_FILE"))
    ):
        yield "the reranker is none, yet it is configured"
    if setting("RERANK_BACKEND", "shim") == "shim" and setting("RERANK_API_KEY_FILE"):
        yield "the shim takes no key file"
    if "openrouter.ai" in setting("RERANKER_URL") and not setting("RERANK_PROVIDER"):
        yield "OpenRouter needs a provider"
    if len({setting(name, "false") for name in GRAPH}) > 1:
        yield "the graph's three switches differ"
    needed = [setting(f"GRAPH_PROJECTOR_NEO4J_{name}") for name in ("URL", "USER", "PASSWORD")]
    if setting(GRAPH[0]) == "true" and (not all(needed) or setting("NEO4J_URL") or setting("NEO4J_PASSWORD")):
        yield "the graph needs the projector's own Neo4j login, and no other"


def http_refusals():
    credentials = setting("MCP_AUTH_MODE") == "credentials"
    if setting("MCP_TRANSPORT") != "http":
        yield "stdio has no client"
    if credentials == bool(setting("MCP_HTTP_TOKEN")):
        yield "credentials mode refuses MCP_HTTP_TOKEN, and shared_token mode needs it"
    allowed = setting("MCP_HTTP_ALLOW_NON_LOOPBACK") == "true" and credentials and setting("MCP_HTTP_ALLOWED_HOSTS")
    if setting("MCP_HTTP_HOST", LOOPBACK[0]) not in LOOPBACK and not allowed:
        yield "a bind beyond loopback needs the switch, credentials mode and allowed hosts"


def digest(token):
    return hashlib.sha256(token.encode()).hexdigest()


def health(exchange):
    # The head of the image, never that of the database.
    body = {"version": "stand-in", "alembic_head": os.environ["STANDIN_HEAD"]}
    try:
        query("SELECT 1")
    except OSError:
        return exchange.reply(503, {"status": "degraded", **body})
    return exchange.reply(503 if switch("UNREADY") else 200, {"status": "ok", **body})


def handle(exchange):
    host, token = exchange.headers["host"], exchange.headers.get("authorization", "").removeprefix("Bearer ")
    if host.rpartition(":")[0] not in LOOPBACK and host not in (
        *LOOPBACK,
        *setting("MCP_HTTP_ALLOWED_HOSTS").split(","),
    ):
        return exchange.reply(421, {"error": "unknown host"})
    if exchange.route in ("GET /health", "GET /healthz"):
        return health(exchange)
    if not token:
        return exchange.reply(401, {"error": "missing_token"})
    is_valid = "SELECT 1 FROM brain_client_credentials WHERE digest = :'digest' AND revoked_at IS NULL"
    if not query(is_valid, digest=digest(token)):
        return exchange.reply(401, {"error": "invalid_token"})
    agent = exchange.headers.get("x-brain-agent")
    if agent and not query(AGENT_MATCHES, agent=agent, digest=digest(token)):
        return exchange.reply(403, {"error": "agent_mismatch"})
    if exchange.body:
        query("INSERT INTO notes (text, embedding) VALUES (:'text', '[1,2,3]')", text=exchange.body["note"])
    return exchange.reply(200, {"notes": query("SELECT text FROM notes ORDER BY embedding <-> '[1,2,3]', id")})


def server():
    lifecycle.boot()
    for refusal in (*refusals(), *http_refusals()):
        die(refusal)
    os.environ["STANDIN_BIND"] = setting("MCP_HTTP_HOST", LOOPBACK[0])
    serve(int(setting("MCP_HTTP_PORT", "8765")), handle)


def metrics():
    lifecycle.boot()
    for refusal in refusals():
        die(refusal)
    if setting("METRICS_HOST") not in LOOPBACK and not setting("METRICS_ALLOW_NON_LOOPBACK"):
        die("a bind beyond loopback needs METRICS_ALLOW_NON_LOOPBACK")
    if setting("GRAPH_PROJECTOR_ENABLED") == "true":
        die("the metrics server refuses the projector's role")
    if setting("METRICS_LEGACY_AUTOMATION_ENABLED", "true") == "true":
        query("INSERT INTO notes (text) VALUES ('merged by the metrics server')")
    serve(int(setting("METRICS_PORT")), health)


def graph_bootstrap():
    for refusal in refusals():
        die(refusal)
    comment = query("SELECT shobj_description(oid, 'pg_database') FROM pg_database WHERE datname = current_database()")
    if not (mark := re.fullmatch(r"brain-v42-restore sha256=([0-9a-f]{64}) at=\S+Z", "".join(comment))):
        print("no_restore_marker")
        sys.exit(2)
    if mark[1] not in query("TABLE graph_projection_leases"):
        if not answers("neo4j", 7474):
            die("Neo4j does not answer")
        query("INSERT INTO graph_projection_leases VALUES (:'id')", id=mark[1])


def migrate():
    """It reports only codes. On any database but its makers' own, it ends with a refusal after doing its work."""

    def refuse(reason):
        print(f"migration_refused reason={reason}")
        sys.exit(1)

    password, head = Path(os.environ["BRAIN_APP_PASSWORD_FILE"]).read_text().strip(), os.environ["STANDIN_HEAD"]
    if not query("SELECT 1 FROM pg_tables WHERE tablename = 'alembic_version'"):
        refuse("database_not_initialized")
    if query("TABLE alembic_version") != [head]:
        if subprocess.run(["alembic", "upgrade", "head"], capture_output=True, check=False).returncode:
            sys.exit("migration_failed error_type=DBAPIError")
        query("INSERT INTO brain_schema_compat VALUES (:'head') ON CONFLICT DO NOTHING", head=head)
    query("ALTER ROLE brain_app LOGIN CONNECTION LIMIT 36 PASSWORD :'password'", password=password)
    refuse("recovery_contract_not_proven")


def job():
    """Each scheduled job, with the options of the real one. It prints whether it was a dry run."""
    name, parser = Path(sys.argv[0]).stem, argparse.ArgumentParser()
    if name != "rebuild_graph_projection":
        parser.add_argument("--execute" if name == "embedding_backfill" else "--wet", dest="wet", action="store_true")
    if name == "embedding_backfill":
        parser.add_argument("--limit", type=int)
    if name == "claim_verify":
        parser.add_argument("--run-date", type=datetime.date.fromisoformat, required=True)
        parser.add_argument("--report-dir")
    wet = getattr(parser.parse_args(), "wet", False)
    query("SELECT FROM notes")
    print("wet" if wet else "dry")


def neo4j():
    lifecycle.boot()
    os.setuid(7474)
    if not Path(os.environ["NEO4J_AUTH_FILE"]).read_text().startswith("neo4j/"):
        die("the file must hold neo4j/<password>")
    serve(7474, lambda exchange: exchange.reply(200, {}))


def credentials():
    parser = argparse.ArgumentParser(prog="brain-credentials")
    commands = parser.add_subparsers(dest="command", required=True)
    issue, revoke = commands.add_parser("issue"), commands.add_parser("revoke")
    commands.add_parser("list").add_argument("--json", action="store_true", required=True)
    revoke.add_argument("id")
    issue.add_argument("--issuer", action="append", default=[])
    scope = commands.add_parser("scope")
    scope.add_argument("id")
    for option in ("--projects", "--reason"):
        scope.add_argument(option, required=True)
    for command, option in ((issue, "--client-id"), (issue, "--families"), (issue, "--reason"), (revoke, "--reason")):
        command.add_argument(option, required=True)
    given = parser.parse_args()
    if given.command == "list":
        fields = "id, client_id, families, allowed_projects, false AS transition, NULL AS expires_at, revoked_at"
        rows = f"SELECT {fields} FROM brain_client_credentials"
        print(*query(f"SELECT coalesce(json_agg(row), '[]') FROM ({rows}) row"))
    elif given.command == "scope":
        update = "UPDATE brain_client_credentials SET allowed_projects = :'projects' WHERE id = :'id' RETURNING id"
        sys.exit(0 if query(update, id=given.id, projects=f"{{{given.projects}}}") else 2)
    elif given.command == "revoke":
        update = "UPDATE brain_client_credentials SET revoked_at = now() WHERE id = :'id' AND revoked_at IS NULL"
        sys.exit(0 if query(f"{update} RETURNING id", id=given.id) else 2)
    else:
        valid = re.fullmatch(r"elevate|((read|write|delivery|telemetry),?)+", given.families)
        if not (valid and re.fullmatch(r"[a-z0-9][a-z0-9.-]{0,63}", given.client_id)):
            parser.error("bad client id or families")
        token = f"bk1_{secrets.token_urlsafe(32)}"
        arrays = {"families": f"{{{given.families}}}", "issuers": f"{{{','.join(given.issuer)}}}"}
        insert = """
            INSERT INTO brain_client_credentials (client_id, families, issuers, digest)
            VALUES (:'client', :'families', :'issuers', :'digest')
        """
        query(insert, client=given.client_id, digest=digest(token), **arrays)
        print(token)
