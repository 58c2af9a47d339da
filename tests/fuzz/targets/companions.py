"""The companion systems' settings, and what their images print."""

from __future__ import annotations

from typing import Any

from ansible_collections.binabik.brain.plugins.module_utils._operations.companions.v42.upgrade import ImageMigrations
from ansible_collections.binabik.brain.plugins.module_utils._settings import agentibrain
from ansible_collections.binabik.brain.plugins.module_utils._settings import brain_v42 as v42
from ansible_collections.binabik.brain.plugins.module_utils._settings.fields import names_of

from ..mutation import as_yaml_gives
from ..oracles import REFUSED, SECRET, assert_inert, attempt
from ..target import target


@target(
    {
        "image": "registry.example/v42:1.0",
        "clients": ["laptop", {"name": "ci", "families": "read,write", "state": "present"}],
        "rotate_clients": "ci",
        "embeddings": {"url": "http://models/v1", "model": "small", "key": SECRET},
        "allowed_hosts": ["lab1:8765"],
        "secret_env": {"SENTRY_DSN": SECRET},
    },
    words=(*names_of(v42.Settings), "elevate", "latest", "BRAIN_MCP_AUTH_MODE"),
    reshape=True,
)
def v42_settings(document: dict[str, Any]) -> None:
    if (read := attempt(v42.parse, as_yaml_gives(document))) is not REFUSED:
        assert ":" in read.image.rpartition("/")[2] and not read.image.endswith(":latest")
        assert len({client.name for client in read.clients}) == len(read.clients)
        assert all(client.families == ("elevate",) or "elevate" not in client.families for client in read.clients)
        assert_inert([*read.allowed_hosts, *read.env])


@target(
    {
        "api_image": "api:1",
        "ops_image": "ops:1",
        "token": SECRET * 2,
        "url": "http://lab1:8103/",
        "keeper": {"image": "keeper:1", "secret_env": {"MODEL_KEY": SECRET}},
        "clickhouse": {"url": "http://spans:8123", "password": SECRET, "table": "otel.traces"},
    },
    words=names_of(agentibrain.Settings),
    reshape=True,
)
def agentibrain_settings(document: dict[str, Any]) -> None:
    """A URL goes into a shell's env file on client machines, and a table's name into SQL."""
    if (read := attempt(agentibrain.parse, as_yaml_gives(document))) is not REFUSED:
        assert not set(read.url + read.token) & set(" '\"$`\\")
        assert not read.clickhouse or read.clickhouse.table.replace(".", "").isidentifier()


@target("041 -> 042 (head), add ticks\n<base> -> 041, start\n", words=(" -> ", " (head)", " (mergepoint)"))
def alembic_history(text: str) -> None:
    if (shipped := attempt(ImageMigrations.from_history, text)) is not REFUSED:
        assert shipped.head in shipped.revisions and f" -> {shipped.head} (" in text
