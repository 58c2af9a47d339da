"""Probe agentibrain: each container works and requires a credential, ticks happen, and agents use the feed."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

from ...._base.errors import BrainError
from ...._deploy import probe
from ...._deploy.gate import NotReady
from ...._docker.helper import execute
from ...._docker.spec import Container
from ...._settings.agentibrain import ClickHouse
from ...._settings.status import ALIVE, BROKEN, DEGRADED
from ...status.report import unreadable
from ..companion import NOT_MEASURED, Signal
from ..service import private_status, unless_ok
from ..stack import Stack
from . import runner
from .services import API, EMBEDDINGS, KEEPER, MCP, PORT, REDIS, TICK, TICKS

# One missed slot and an hour's grace.
STALLED_SECONDS = 3 * 3600
SLOW_SECONDS = 30


def problem(stack: Stack, service: str, container: Container) -> str | None:
    """Why a running container is not ready, if it is not."""
    checks = {
        API: lambda: _api_problem(container),
        MCP: lambda: _mcp_problem(container),
        REDIS: lambda: _redis_problem(stack, container),
        TICK: lambda: _runner_problem(stack, container),
        EMBEDDINGS: lambda: unless_ok("/health", private_status(container, PORT, "/health")),
        KEEPER: lambda: unless_ok("/health", probe.get_own(container.spec, "/health")[0]),
    }
    return checks[service]() if service in checks else None


def _api_problem(api: Container) -> str | None:
    status, body = probe.get_own(api.spec, "/health", read_body=True)
    if status != 200:
        return unless_ok("/health", status)
    with suppress(ValueError, AttributeError):
        if json.loads(body).get("vault_mounted") is False:
            return "it does not see the vault"
    if probe.get_own(api.spec, "/feed")[0] == 200:
        raise NotReady("it serves the feed to a client with no token")
    return unless_ok("/feed", probe.get_own(api.spec, "/feed", api.spec.env["KB_ROUTER_TOKEN"])[0])


def _mcp_problem(mcp: Container) -> str | None:
    problem = unless_ok("/ping", probe.get_own(mcp.spec, "/ping")[0])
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
    # If the image is unchanged, the fault lies in the vault, and must not block other changes such as a new token.
    before = stack.live.get(TICK)
    if (error := record["rehearsal_error"]) and not (before and before.image_id == container.image_id):
        raise NotReady(f"its dry run failed with {stack.session.redactor.scrub(error)}")
    return None


def _duration(seconds: float) -> str:
    if seconds >= 5400:
        return f"{seconds / 3600:.1f} h"
    return f"{seconds / 60:.0f} min" if seconds >= 90 else f"{seconds:.0f} s"


def _cause_of_stall(record: Mapping[str, Any], runner_status: str, now: float) -> str:
    if runner_status != "running":
        return f"the runner is {runner_status}"
    if record.get("error"):
        return f"ticks fail with {record['error']}"
    if record.get("running_since"):
        return f"one has been running for {_duration(now - record['running_since'])}"
    if now - record["good"]["finished"] <= STALLED_SECONDS:
        return "ticks end well, yet hot-arcs.md is not written"
    return "the runner starts none"


def tick_signal(
    record: Mapping[str, Any], written: float | None, runner_status: str, now: float, container: str
) -> Signal:
    """`written` is when a tick last wrote the feed, and `runner_status` the state of the runner's container."""
    good, error, look = record.get("good"), record.get("error"), f"read `docker logs {container}`"
    age = max(0, now - min(written, good["finished"])) if good and written else None
    measured = (
        f"the last one was {_duration(age)} ago and took {good['seconds']:.2f} s"
        if good and age is not None
        else "none has written the feed"
    )
    if age is None and runner_status == "running" and not (good or error):
        return Signal("last tick", DEGRADED, "the first one has not finished", f"wait, or {look}")
    if age is None or age > STALLED_SECONDS:
        cause = _cause_of_stall(record, runner_status, now)
        return Signal(
            "last tick", BROKEN, f"stalled: {measured}; {cause}", "run site" if runner_status != "running" else look
        )
    if error:
        return Signal("last tick", DEGRADED, f"{measured}; a later one failed with {error}", look)
    if record.get("index_error"):
        return Signal("last tick", DEGRADED, f"{measured}; indexing failed with {record['index_error']}", look)
    # A model may take minutes, which is no fault.
    if good and not good["ai"] and good["seconds"] > SLOW_SECONDS:
        return Signal("last tick", DEGRADED, f"{measured}, which is over {SLOW_SECONDS} s", look)
    return Signal("last tick", ALIVE, measured)


def spans_signal(clickhouse: ClickHouse | None) -> Signal:
    if clickhouse is None:
        return Signal("spans", NOT_MEASURED, "agentibrain_clickhouse is not set")
    query = (
        f"SELECT count() FROM {clickhouse.table} "
        f"WHERE SpanName LIKE 'brain.%' AND Timestamp > now() - INTERVAL {clickhouse.hours} HOUR"
    )
    headers = {"X-ClickHouse-User": clickhouse.user, "X-ClickHouse-Key": clickhouse.password}
    try:
        status, body = probe.get(
            f"{clickhouse.url}/?{urlencode({'query': query})}", headers=headers, read_body=True, timeout=10
        )
        if status != 200:
            raise probe.NoAnswer(f"it answers {status}")
        if not body.strip().isdigit():
            raise probe.NoAnswer("it answers 200, and no number")
    except probe.NoAnswer as error:
        return Signal("spans", DEGRADED, unreadable(error), "check agentibrain_clickhouse")
    measured = f"{int(body)} in the last {clickhouse.hours} h"
    if int(body):
        return Signal("spans", ALIVE, measured)
    return Signal("spans", DEGRADED, measured, "check agentihooks on the client machines")
