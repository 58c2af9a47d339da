"""The settings of brain-v42. Each is the inventory variable `brain_v42_<name>`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import MISSING, dataclass
from urllib.parse import urlsplit

from .._base.errors import Fault, Refused
from . import values
from .companions import COMPANION_PLAYBOOKS, POSTGRES_IMAGE, V42, Common, api_key, extra_variables, pinned_image, read
from .fields import Invalid, accepts, section_of, setting

MAX_CLIENTS = 200
OFF, DRY, ON = "off", "dry", "on"
_VOYAGE = "https://api.voyageai.com"
_FAMILIES = ("read", "write", "delivery", "telemetry", "elevate")
_CONTROLLED = """
    POSTGRES_URL MCP_TRANSPORT MCP_AUTH_MODE MCP_HTTP_HOST MCP_HTTP_PORT MCP_HTTP_TOKEN MCP_HTTP_ALLOWED_HOSTS
    MCP_HTTP_ALLOW_NON_LOOPBACK MCP_HTTP_ALLOW_UNAUTHENTICATED ALEMBIC_ALLOW_PROD GRAPH_ENABLED GRAPH_PROJECTOR_ENABLED
    GRAPH_LEDGER_WRITE_ENABLED GRAPH_PROJECTOR_NEO4J_URL GRAPH_PROJECTOR_NEO4J_USER GRAPH_PROJECTOR_NEO4J_PASSWORD
    NEO4J_URL NEO4J_PASSWORD METRICS_ENABLED METRICS_HOST METRICS_PORT EMBEDDING_BACKEND EMBEDDING_SERVICE_URL
    EMBEDDING_MODEL EMBEDDING_TOKEN_FILE RERANK_BACKEND RERANKER_URL RERANK_MODEL RERANK_API_KEY RERANK_API_KEY_FILE
"""
_variables = extra_variables(_CONTROLLED.split())
_client_name = values.matching(r"[a-z0-9][a-z0-9.-]{0,63}", "up to 64 small letters, digits, . and -")
_project = values.matching(r"(?=.{1,50}$)[a-z0-9]+([:-][a-z0-9]+)*", "a project key, such as brain-v42")
_issuer = values.matching(r"@project|[a-z0-9][a-z0-9.:-]{0,63}\*?", "@project, a name, or the start of one and *")
_host_header = values.matching(r"([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?", "a host or host:port, with no scheme")


def _families(raw: object) -> tuple[str, ...]:
    found = sorted(set(values.list_of(values.one_of(*_FAMILIES))(values.names(raw))))
    if not found or ("elevate" in found and len(found) > 1):
        raise Invalid("needs at least one family, and elevate only on its own")
    return tuple(found)


@dataclass(frozen=True)
class Client:
    name: str = setting(_client_name, "Its client id.", MISSING)
    families: tuple[str, ...] = setting(
        _families, "What it may do: read, write, delivery, telemetry or elevate.", ("read", "write")
    )
    projects: tuple[str, ...] = setting(
        values.list_of(_project),
        "Scope it to these projects. Left out, it keeps its scope, and a new one has all.",
        tuple,
    )
    issuers: tuple[str, ...] | None = setting(
        values.list_of(_issuer),
        "What it may send as `X-Brain-Agent`. Left out, it keeps what it has, and a new one gets `@project`.",
    )
    state: str = setting(values.one_of("present", "absent"), "absent revokes its credentials.", "present")


def _clients(raw: object) -> tuple[Client, ...]:
    named = [{"name": item} if isinstance(item, str) else item for item in raw] if isinstance(raw, list) else raw
    found = values.list_of(section_of(Client))(named)
    names = [client.name for client in found]
    if len(found) > MAX_CLIENTS:
        raise Invalid(f"has more than the limit of {MAX_CLIENTS} clients")
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise Invalid(f"names {', '.join(repeated)} more than once")
    return found


@dataclass(frozen=True)
class Embeddings:
    url: str = setting(values.server_url, "The service's URL.", MISSING)
    model: str = setting(values.text, "Its model, which must give 1536 dimensions.", MISSING)
    backend: str = setting(values.one_of("openai", "shim"), "Its protocol.", "openai")
    key: str = setting(api_key, "Its key.", "")


@dataclass(frozen=True)
class Reranker:
    url: str = setting(values.server_url, "The service's URL.", MISSING)
    model: str = setting(values.text, "Its model.", "")
    backend: str = setting(values.one_of("cohere", "voyage", "shim"), "Its protocol.", "cohere")
    key: str = setting(api_key, "Its key. The `shim` backend takes none: it uses that of `embeddings`.", "")

    @property
    def is_openrouter(self) -> bool:
        return self.backend == "cohere" and f".{urlsplit(self.url).hostname}".endswith(".openrouter.ai")

    def problems(self) -> Iterator[tuple[str, str]]:
        """What the server would refuse to start with."""
        if self.backend == "shim" and self.key:
            yield "key", "the shim backend uses the key of brain_v42_embeddings; remove it"
        if self.is_openrouter and "/" not in self.model:
            yield "model", "must be <author>/<name> on OpenRouter, such as voyageai/rerank-3-lite"
        if self.backend == "voyage":
            if without_version(self.url) != _VOYAGE:
                yield "url", f"must be {_VOYAGE} for the voyage backend"
            if not self.model or "/" in self.model:
                yield "model", "must be a Voyage model with no author, such as rerank-3-lite"
            if not self.key:
                yield "key", "is required for the voyage backend"


def without_version(url: str) -> str:
    """Providers document their base URL with /v1, which the server appends by itself."""
    return url.rstrip("/").removesuffix("/v1")


@accepts(enum=[OFF, DRY, ON, True, False])
def _mode(raw: object) -> str:
    # YAML reads a bare on or off as a boolean.
    return values.one_of(OFF, DRY, ON)((ON if raw else OFF) if isinstance(raw, bool) else raw)


@dataclass(frozen=True)
class Jobs:
    session_sweep: str = setting(_mode, "Abandon sessions that were silent for a week: off, dry or on.", OFF)
    claim_verify: str = setting(_mode, "Check stored claims against measured facts: off, dry or on.", OFF)
    embedding_backfill: str = setting(_mode, "Embed up to 100 rows that lack a vector: off, dry or on.", OFF)
    graph_inventory: str = setting(_mode, "With `graph`, log a weekly count of the graph. It changes nothing.", ON)


@dataclass(frozen=True, kw_only=True)
class Settings(Common):
    """brain-v42"""

    PREFIX = "brain_v42_"
    PLAYBOOKS = COMPANION_PLAYBOOKS

    image: str = setting(pinned_image, "The brain-v42 image, pinned.", MISSING)
    postgres_image: str = setting(pinned_image, "PostgreSQL with pgvector.", POSTGRES_IMAGE)
    port: int = setting(values.port, "The MCP server's host port.", 8765)
    allowed_hosts: tuple[str, ...] = setting(
        values.list_of(_host_header), "`Host` headers to accept besides loopback and `bind`. Others get 421.", tuple
    )
    clients: tuple[Client, ...] = setting(_clients, "Who gets a credential: up to 200 names or mappings.", tuple)
    rotate_clients: tuple[str, ...] = setting(values.names, "Narrows a rotation to these clients.", tuple)
    graph: bool = setting(values.boolean, "Run Neo4j, and project the graph into it.", False)
    neo4j_image: str = setting(pinned_image, "The Neo4j image, pinned.", "neo4j:5.26.21")
    metrics: bool = setting(values.boolean, "Run the metrics server, on loopback.", False)
    metrics_port: int = setting(values.port, "The metrics server's host port.", 9200)
    embeddings: Embeddings | None = setting(section_of(Embeddings), "Without it, search is full-text only.")
    reranker: Reranker | None = setting(section_of(Reranker), "A reranking service.")
    jobs: Jobs = setting(section_of(Jobs), "Scheduled work, on systemd timers. `dry` only logs what it would do.", Jobs)
    env: Mapping[str, str] = setting(_variables, "Further plain variables for the servers.", dict)
    secret_env: Mapping[str, str] = setting(_variables, "Further secret variables for them.", dict)


def parse(raw: object) -> Settings:
    settings = read(Settings, V42, raw)
    present = {client.name for client in settings.clients if client.state == "present"}
    problems = [
        ("rotate_clients", f"{name} is not in brain_v42_clients")
        for name in settings.rotate_clients
        if name not in present
    ]
    if settings.reranker:
        problems += [(f"reranker.{key}", problem) for key, problem in settings.reranker.problems()]
    if settings.jobs.embedding_backfill != OFF and not settings.embeddings:
        problems.append(("jobs.embedding_backfill", "needs brain_v42_embeddings"))
    if problems:
        raise Refused(Fault("", f"{V42}_{key}", problem) for key, problem in problems)
    return settings
