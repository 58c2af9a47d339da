"""Whether each of the kernel's containers works, and keeps out a client that has no credential."""

from __future__ import annotations

import json
from contextlib import suppress

from ...._base.errors import BrainError
from ...._deploy import probe
from ...._deploy.gate import NotReady
from ...._docker.helper import execute
from ...._docker.spec import Container
from ..service import ask_unpublished, expect
from ..stack import Stack
from . import runner
from .services import API, EMBEDDINGS, KEEPER, MCP, PORT, REDIS, TICK, TICKS


def problem(stack: Stack, service: str, container: Container) -> str | None:
    checks = {
        API: lambda: _api_problem(container),
        MCP: lambda: _mcp_problem(container),
        REDIS: lambda: _redis_problem(stack, container),
        TICK: lambda: _runner_problem(stack, container),
        EMBEDDINGS: lambda: expect("/health", ask_unpublished(container, PORT, "/health")),
        KEEPER: lambda: expect("/health", probe.get_own(container.spec, "/health")[0]),
    }
    return checks[service]() if service in checks else None


def _api_problem(api: Container) -> str | None:
    status, body = probe.get_own(api.spec, "/health", read_body=True)
    if status != 200:
        return expect("/health", status)
    with suppress(ValueError, AttributeError):
        if json.loads(body).get("vault_mounted") is False:
            return "it does not see the vault"
    if probe.get_own(api.spec, "/feed")[0] == 200:
        raise NotReady("it serves the feed to a client with no token")
    return expect("/feed", probe.get_own(api.spec, "/feed", api.spec.env["KB_ROUTER_TOKEN"])[0])


def _mcp_problem(mcp: Container) -> str | None:
    problem = expect("/ping", probe.get_own(mcp.spec, "/ping")[0])
    if not problem and probe.get_own(mcp.spec, "/sse")[0] == 200:
        raise NotReady("it lets in a client with no key")
    return problem


def _redis_problem(stack: Stack, container: Container) -> str | None:
    with suppress(BrainError):
        if execute(stack.engine, container.id, "reach it", "redis-cli", "ping").strip() == "PONG":
            return None
    return "it does not answer a ping"


def _runner_problem(stack: Stack, container: Container) -> str | None:
    record = runner.read_record(stack.directory / TICKS)
    if record.get("rehearsed_by") != container.inspected["Config"]["Hostname"]:
        return "its dry run has not finished"
    # With the same image the fault lies in the vault, and must not hold up a new token, say.
    before = stack.live.get(TICK)
    if (error := record["rehearsal_error"]) and not (before and before.image_id == container.image_id):
        raise NotReady(f"its dry run failed with {stack.session.redactor.scrub(error)}")
    return None
