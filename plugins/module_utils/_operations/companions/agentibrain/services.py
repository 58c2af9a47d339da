"""The containers of the agentibrain kernel."""

from __future__ import annotations

import inspect
from pathlib import Path

from ...._settings.agentibrain import REDIS_PORT, Keeper, Settings
from ...._settings.instance import Mount
from ..keyring import Keyring
from ..postgres import Postgres
from ..service import Service, published
from ..stack import Stack
from . import runner

API, TICK, AMYGDALA, REDIS, EMBEDDINGS, MCP, KEEPER = "api", "tick", "amygdala", "redis", "embeddings", "mcp", "keeper"
TOKEN, EMBEDDINGS_KEY, KEEPER_KEY = "api-token", "embeddings-key", "keeper-key"
PORT, VAULT_MOUNT = 8080, "/vault"
TICKS = "ticks"
_API_URL = f"http://{API}:{PORT}"
_RUNNER = "/run/tick-runner.py"
_KEEPER_PORT = 8200


def _given(**variables: str | int) -> dict[str, str]:
    return {name: str(value) for name, value in variables.items() if value}


class Services:
    def __init__(self, settings: Settings, stack: Stack, keyring: Keyring, postgres: Postgres, vault: Path) -> None:
        self.settings, self.stack, self.keyring, self.postgres = settings, stack, keyring, postgres
        self.vault = Mount(str(vault), VAULT_MOUNT)
        self.token = settings.token or keyring.get(TOKEN)
        self.extra = {**settings.env, **settings.secret_env}

    def databases(self) -> list[Service]:
        settings, found = self.settings, []
        if settings.embeddings:
            found.append(self.postgres.service(settings.postgres_image))
        if settings.amygdala:
            # One that was made with no port is only stale, unless the inventory asks for a port.
            live, ports = self.stack.live.get(REDIS), published(settings.redis_port, 6379)
            ours = frozenset({"ports"} if live and not live.spec.ports and settings.redis_port == REDIS_PORT else ())
            data = (self._data(REDIS, "/data"),)
            found.append(Service(REDIS, settings.redis_image, {}, data, ports, default_aspects=ours))
        return found

    def applications(self) -> list[Service]:
        settings, env = self.settings, self._kernel_env()
        ports = published(settings.port, PORT, settings.bind)
        api = Service(API, settings.api_image, {**env, "VAULT_ROOT": VAULT_MOUNT}, (self.vault,), ports)
        found = [*self._embeddings(), api, self._tick(env)]
        if settings.amygdala:
            places = ("--vault", VAULT_MOUNT, "--brain-feed", f"{VAULT_MOUNT}/brain-feed")
            command = ("/app/amygdala.py", "--continuous", "--poll-interval", "5", *places)
            found.append(
                Service(AMYGDALA, settings.ops_image, {**self.extra, **self._redis()}, (self.vault,), (), command)
            )
        if mcp := settings.mcp:
            gateway = [self.stack.engine.bridge_gateway()] if mcp.brains else []
            env = {**env, "BRAIN_API_URL": _API_URL, "MCP_PROXY_API_KEY": mcp.key}
            found.append(Service(MCP, mcp.image, env, ports=published(mcp.port, PORT, settings.bind, *gateway)))
        return found + ([self._keeper(settings.keeper)] if settings.keeper else [])

    def _data(self, name: str, target: str) -> Mount:
        return Mount(str(self.stack.directory / name), target)

    def _redis(self) -> dict[str, str]:
        return {"REDIS_URL": f"redis://{REDIS}:6379/11"} if self.settings.amygdala else {}

    def _kernel_env(self) -> dict[str, str]:
        env = {"KB_ROUTER_TOKEN": self.token}
        if model := self.settings.model:
            env |= _given(INFERENCE_URL=model.url, INFERENCE_API_KEY=model.key)
            env |= _given(BRAIN_BRIEF_MODEL=model.name, BRAIN_CLASSIFY_MODEL=model.name)
        if self.settings.embeddings:
            env |= _given(
                EMBEDDINGS_URL=f"http://{EMBEDDINGS}:{PORT}", EMBEDDINGS_API_KEY=self.keyring.get(EMBEDDINGS_KEY)
            )
        return {**env, **self.extra}

    def _tick(self, kernel_env: dict[str, str]) -> Service:
        settings = self.settings
        env = {**kernel_env, **self._redis(), "BRAIN_API_URL": _API_URL}
        env |= {
            "BRAIN_VERIFIER_ENABLED": str(settings.verifier).lower(),
            "TICK_TIMEOUT_SECONDS": str(settings.tick_timeout),
        }
        program = self.keyring.mount(_RUNNER, inspect.getsource(runner), 0, settings.ops_image)
        mounts = (self.vault, self._data(TICKS, "/ticks"), program)
        command = (_RUNNER, "/app", VAULT_MOUNT, "/ticks")
        timeout, ours = settings.tick_timeout + 30, frozenset({f"mount:{_RUNNER}"})
        return Service(TICK, settings.ops_image, env, mounts, (), command, timeout, default_aspects=ours)

    def _embeddings(self) -> list[Service]:
        if (wanted := self.settings.embeddings) is None:
            return []
        env = _given(POSTGRES_URL=self.postgres.url("postgresql"), API_KEYS=self.keyring.get(EMBEDDINGS_KEY))
        env |= _given(
            LLM_API_BASE=wanted.url, LLM_API_KEY=wanted.key, LLM_EMBED_MODEL=wanted.model, EMBED_DIM=wanted.dimensions
        )
        return [Service(EMBEDDINGS, wanted.image, {**env, **self.extra})]

    def _keeper(self, keeper: Keeper) -> Service:
        defaults = _given(
            AGENT_MODE="true",
            AGENTIHUB_AGENT="brain-keeper",
            AGENTICORE_AGENT_NAME="brain-keeper",
            AGENTICORE_TRANSPORT="sse",
            AGENTICORE_SHARED_FS_ROOT="/shared",
            HOME="/shared",
            BRAIN_ENABLED="true",
        )
        own = _given(
            AGENTICORE_HOST="0.0.0.0", AGENTICORE_PORT=_KEEPER_PORT, AGENTICORE_API_KEYS=self.keyring.get(KEEPER_KEY)
        )
        env = {
            **defaults,
            **keeper.env,
            **keeper.secret_env,
            **own,
            "BRAIN_URL": _API_URL,
            "KB_ROUTER_TOKEN": self.token,
        }
        # A named volume takes its owner from the image, whose account is not known here.
        home = Mount(f"volume:{self.stack.container_name(KEEPER)}", "/shared")
        return Service(KEEPER, keeper.image, env, (home,), published(keeper.port, _KEEPER_PORT))
