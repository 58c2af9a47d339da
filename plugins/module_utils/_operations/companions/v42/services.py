"""The containers of brain-v42."""

from __future__ import annotations

import json
from collections.abc import Mapping

from ...._docker.spec import Binding
from ...._settings.brain_v42 import Reranker, Settings, without_version
from ...._settings.instance import Mount
from ..keyring import Keyring
from ..postgres import Postgres
from ..service import Service, published

SERVER, METRICS, NEO4J = "mcp", "metrics", "neo4j"
SCHEME, APP_ROLE, APP_PASSWORD = "postgresql+asyncpg", "brain_app", "app-password"
_NEO4J_PASSWORD, _NEO4J_AUTH = "neo4j-password", "/run/secrets/neo4j_auth"
_APP_UID, _NEO4J_UID = 1000, 7474
_AUTOMATION = "METRICS_LEGACY_AUTOMATION_ENABLED"
_PORT, _METRICS_PORT = 8765, 9200


def databases(settings: Settings, keyring: Keyring, postgres: Postgres) -> list[Service]:
    found = [postgres.service(settings.postgres_image, "-c", "shared_preload_libraries=pg_stat_statements")]
    if settings.graph:
        auth = keyring.mount(_NEO4J_AUTH, f"neo4j/{keyring.get(_NEO4J_PASSWORD)}", _NEO4J_UID, settings.neo4j_image)
        mounts = (Mount(str(postgres.data.with_name(NEO4J)), "/data"), auth)
        found.append(Service(NEO4J, settings.neo4j_image, {"NEO4J_AUTH_FILE": _NEO4J_AUTH}, mounts, stop_timeout=120))
    return found


def applications(
    settings: Settings, keyring: Keyring, postgres: Postgres, live_env: Mapping[str, str]
) -> list[Service]:
    """`live_env` is the environment of the present server, if there is one."""
    env = {"BRAIN_LOG_FORMAT": "json", **settings.env, **settings.secret_env}
    env.update(POSTGRES_URL=postgres.url(SCHEME, APP_ROLE, APP_PASSWORD), BRAIN_RERANK_BACKEND="none")
    keys = {}
    if embeddings := settings.embeddings:
        env.update(
            EMBEDDING_BACKEND=embeddings.backend, EMBEDDING_SERVICE_URL=_base_url(embeddings.backend, embeddings.url)
        )
        env.update(EMBEDDING_MODEL=embeddings.model)
        keys["BRAIN_EMBEDDING_TOKEN_FILE"] = ("/run/secrets/embedding_token", embeddings.key)
    if reranker := settings.reranker:
        env.update(BRAIN_RERANK_BACKEND=reranker.backend, BRAIN_RERANKER_URL=_base_url(reranker.backend, reranker.url))
        env.update(_openrouter_routing(reranker, env))
        if reranker.model:
            env["BRAIN_RERANK_MODEL"] = reranker.model
        keys["BRAIN_RERANK_API_KEY_FILE"] = ("/run/secrets/rerank_key", reranker.key)
    env.update({variable: target for variable, (target, key) in keys.items() if key})
    mounts = tuple(keyring.mount(target, key, _APP_UID, settings.image) for target, key in keys.values() if key)
    server_env = {
        **env,
        **_http(settings),
        **_graph(settings, keyring),
        "METRICS_ENABLED": str(settings.metrics).lower(),
    }
    # A server that was given a URL with its /v1 is only stale, since the inventory has not changed.
    urls = {"EMBEDDING_SERVICE_URL": settings.embeddings, "BRAIN_RERANKER_URL": settings.reranker}
    ours = frozenset(f"env:{name}" for name, given in urls.items() if given and live_env.get(name) == given.url)
    ports = published(settings.port, _PORT, settings.bind)
    found = [Service(SERVER, settings.image, server_env, mounts, ports, default_aspects=ours)]
    if settings.metrics:
        env.update(METRICS_HOST="0.0.0.0", METRICS_PORT=str(_METRICS_PORT), METRICS_ALLOW_NON_LOOPBACK="yes")
        env.update(METRICS_RECEIVER_AUTH="credentials")
        if not _is_set(env, _AUTOMATION):
            # By default the metrics server also merges duplicates, and upstream's own deployment turns that off.
            env[_AUTOMATION] = "false"
            ours |= {f"env:{_AUTOMATION}"}
        ports, command = published(settings.metrics_port, _METRICS_PORT), ("python", "-m", "brain_v42.metrics")
        found.append(Service(METRICS, settings.image, env, mounts, ports, command, default_aspects=ours))
    return found


def _is_set(env: Mapping[str, str], name: str) -> bool:
    return any(key.upper().removeprefix("BRAIN_") == name for key in env)


def _base_url(backend: str, url: str) -> str:
    return without_version(url) if backend != "shim" and url.rstrip("/").endswith("/v1") else url


def _openrouter_routing(reranker: Reranker, env: Mapping[str, str]) -> dict[str, str]:
    """The server refuses OpenRouter unless requests go to the model's author alone."""
    if not reranker.is_openrouter or _is_set(env, "RERANK_PROVIDER"):
        return {}
    probe = {} if _is_set(env, "RERANK_HEALTH_PATH") else {"BRAIN_RERANK_HEALTH_PATH": "/v1/key"}
    return {"BRAIN_RERANK_PROVIDER": json.dumps({"only": [reranker.model.partition("/")[0]]}), **probe}


def _http(settings: Settings) -> dict[str, str]:
    """A container on a bridge has to listen beyond loopback, which the server allows only with credentials."""
    own = Binding(settings.bind, settings.port).local_authority
    return {
        "BRAIN_MCP_TRANSPORT": "http",
        "BRAIN_MCP_AUTH_MODE": "credentials",
        "MCP_HTTP_HOST": "0.0.0.0",
        "MCP_HTTP_PORT": str(_PORT),
        "MCP_HTTP_ALLOW_NON_LOOPBACK": "true",
        "MCP_HTTP_ALLOWED_HOSTS": ",".join([own, *settings.allowed_hosts]),
    }


def _graph(settings: Settings, keyring: Keyring) -> dict[str, str]:
    if not settings.graph:
        return {}
    return {
        **dict.fromkeys(("GRAPH_ENABLED", "GRAPH_LEDGER_WRITE_ENABLED", "GRAPH_PROJECTOR_ENABLED"), "true"),
        "GRAPH_PROJECTOR_NEO4J_URL": f"bolt://{NEO4J}:7687",
        "GRAPH_PROJECTOR_NEO4J_USER": "neo4j",
        "GRAPH_PROJECTOR_NEO4J_PASSWORD": keyring.get(_NEO4J_PASSWORD),
    }
