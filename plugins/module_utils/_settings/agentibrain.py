"""The settings of the agentibrain kernel. Each is the inventory variable `agentibrain_<name>`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import MISSING, dataclass

from . import values
from .companions import (
    AGENTIBRAIN,
    COMPANION_PLAYBOOKS,
    POSTGRES_IMAGE,
    Common,
    api_key,
    extra_variables,
    pinned_image,
    read,
)
from .companions import token as _token
from .fields import Invalid, section_of, setting

_CONTROLLED = """
    KB_ROUTER_TOKEN KB_ROUTER_TOKENS VAULT_ROOT VERIFIER_ENABLED MCP_PROXY_API_KEY INFERENCE_URL INFERENCE_API_KEY
    EMBEDDINGS_URL EMBEDDINGS_API_KEY API_KEYS POSTGRES_URL REDIS_URL API_URL AGENTICORE_API_KEYS TICK_TIMEOUT_SECONDS
"""
# Not 6379, where the host may have a Redis of its own.
REDIS_PORT = 8106
_variables = extra_variables(_CONTROLLED.split())
_table = values.matching(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)?", "a table's name, such as otel.otel_traces")


def _plain_url(raw: object) -> str:
    url = values.server_url(raw)
    if set(url) & set("@?#\"'$`\\"):
        raise Invalid("must be a plain URL, with no login, query or quotes")
    return url.rstrip("/")


def _credentials(raw: object) -> dict[str, str]:
    if not (found := _variables(raw)):
        raise Invalid("needs the keeper's model credentials")
    return found


@dataclass(frozen=True)
class Model:
    url: str = setting(_plain_url, "An OpenAI-style base URL, with its /v1.", MISSING)
    name: str = setting(values.text, "The model for briefs and for classifying.", "")
    key: str = setting(api_key, "Its key.", "")


@dataclass(frozen=True)
class Embeddings:
    image: str = setting(pinned_image, "The embeddings image, pinned.", MISSING)
    url: str = setting(_plain_url, "An OpenAI-style base URL, with its /v1.", MISSING)
    model: str = setting(values.text, "Its model.", "text-embedding-3-small")
    dimensions: int = setting(values.integer(1, 16000), "Needed for a model that the service does not know.", 0)
    key: str = setting(api_key, "Its key.", "")


@dataclass(frozen=True)
class Mcp:
    image: str = setting(pinned_image, "The MCP image, pinned.", MISSING)
    key: str = setting(_token, "What clients send as x-api-key. Without one the server would be open.", MISSING)
    port: int = setting(values.port, "Its host port.", 8104)
    brains: bool = setting(values.boolean, "Also publish it where this host's brains reach it.", False)


@dataclass(frozen=True)
class Keeper:
    image: str = setting(pinned_image, "The agenticore image, pinned.", MISSING)
    secret_env: Mapping[str, str] = setting(_credentials, "Its model credentials.", MISSING)
    env: Mapping[str, str] = setting(_variables, "Plain variables for it.", dict)
    port: int = setting(values.port, "Its host port, on loopback.", 8200)


@dataclass(frozen=True)
class ClickHouse:
    url: str = setting(_plain_url, "Its HTTP interface.", MISSING)
    user: str = setting(api_key, "An account that may read the table.", "default")
    password: str = setting(values.matching(r"[ -~]*", "ASCII text"), "Its password.", "")
    table: str = setting(_table, "The table of spans.", "otel.otel_traces")
    hours: int = setting(values.integer(1, 8760), "How far back to count.", 24)


@dataclass(frozen=True, kw_only=True)
class Settings(Common):
    """agentibrain"""

    PREFIX = "agentibrain_"
    PLAYBOOKS = COMPANION_PLAYBOOKS

    api_image: str = setting(pinned_image, "The brain-api image, pinned.", MISSING)
    ops_image: str = setting(pinned_image, "The brain-ops image, pinned.", MISSING)
    port: int = setting(values.port, "The API's host port.", 8103)
    url: str = setting(_plain_url, "The API's URL for client machines. Default: from `bind` and `port`.", "")
    token: str = setting(_token, "The API's token. Default: a generated one.", "")
    vault: str = setting(values.absolute_path, "The vault. Default: <shared>/agentibrain/vault.", "")
    model: Model | None = setting(section_of(Model), "A language model. Without one, ticks run with --no-ai.")
    verifier: bool = setting(values.boolean, "Let ticks run the shell commands that signals in the vault hold.", False)
    tick_timeout: int = setting(values.integer(1, 3000), "Seconds after which a tick is ended.", 900)
    amygdala: bool = setting(values.boolean, "Run amygdala, and Redis for it.", False)
    redis_port: int = setting(values.port, "Its Redis's port on loopback, for sending it events.", REDIS_PORT)
    redis_image: str = setting(pinned_image, "The Redis image, pinned.", "redis:7-alpine")
    embeddings: Embeddings | None = setting(section_of(Embeddings), "Semantic search, with PostgreSQL.")
    postgres_image: str = setting(pinned_image, "PostgreSQL with pgvector.", POSTGRES_IMAGE)
    mcp: Mcp | None = setting(section_of(Mcp), "The MCP server.")
    keeper: Keeper | None = setting(section_of(Keeper), "brain-keeper, an agent that tends the vault.")
    clickhouse: ClickHouse | None = setting(section_of(ClickHouse), "Where status counts spans.")
    env: Mapping[str, str] = setting(_variables, "Further plain variables for the kernel's services.", dict)
    secret_env: Mapping[str, str] = setting(_variables, "Further secret variables for them.", dict)
    command: str = setting(values.text, "The agentibrain command on the controller.", "agentibrain")

    @property
    def secrets(self) -> list[str]:
        keys = [each.key for each in (self.model, self.embeddings, self.mcp) if each]
        keys += self.keeper.secret_env.values() if self.keeper else []
        return [self.token, *keys, *self.secret_env.values(), self.clickhouse.password if self.clickhouse else ""]


@dataclass(frozen=True)
class ClientSettings:
    """agentibrain's clients"""

    PREFIX = "agentibrain_"
    PLAYBOOKS = ("site", "rotate")

    server: str = setting(values.text, "The host whose kernel it uses, if `agentibrain_hosts` has several.", "")
    client_directory: str = setting(values.text, "The directory of the client's `.env` file.", "~/.agentibrain")
    hooks_directory: str = setting(values.text, "The directory of agentihooks' own `.env` file.", "~/.agentihooks")


def parse(raw: object) -> Settings:
    return read(Settings, AGENTIBRAIN, raw)
