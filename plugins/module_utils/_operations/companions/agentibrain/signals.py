"""Whether ticks happen, and whether agents use the feed."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode

from ...._deploy import probe
from ...._settings.agentibrain import ClickHouse
from ...._settings.status import ALIVE, BROKEN, DEGRADED
from ...status.report import unreadable
from ..health import NOT_MEASURED, Signal

# One missed slot and an hour's grace.
STALLED_SECONDS = 3 * 3600
SLOW_SECONDS = 30


def _span(seconds: float) -> str:
    if seconds >= 5400:
        return f"{seconds / 3600:.1f} h"
    return f"{seconds / 60:.0f} min" if seconds >= 90 else f"{seconds:.0f} s"


def _cause_of_stall(record: Mapping[str, Any], runner: str, now: float) -> str:
    if runner != "running":
        return f"the runner is {runner}"
    if record.get("error"):
        return f"ticks fail with {record['error']}"
    if record.get("running_since"):
        return f"one has been running for {_span(now - record['running_since'])}"
    if now - record["good"]["finished"] <= STALLED_SECONDS:
        return "ticks end well, yet hot-arcs.md is not written"
    return "the runner starts none"


def tick_signal(record: Mapping[str, Any], written: float | None, runner: str, now: float, container: str) -> Signal:
    """`written` is when a tick last wrote the feed, and `runner` the state of the runner's container."""
    good, error, look = record.get("good"), record.get("error"), f"read `docker logs {container}`"
    age = max(0, now - min(written, good["finished"])) if good and written else None
    measured = (
        f"the last one was {_span(age)} ago and took {good['seconds']:.2f} s"
        if good and age is not None
        else "none has written the feed"
    )
    if age is None and runner == "running" and not (good or error):
        return Signal("last tick", DEGRADED, "the first one has not finished", f"wait, or {look}")
    if age is None or age > STALLED_SECONDS:
        cause = _cause_of_stall(record, runner, now)
        return Signal("last tick", BROKEN, f"stalled: {measured}; {cause}", "run site" if runner != "running" else look)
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
    except probe.NoAnswer as silence:
        return Signal("spans", DEGRADED, unreadable(silence), "check agentibrain_clickhouse")
    measured = f"{int(body)} in the last {clickhouse.hours} h"
    if int(body):
        return Signal("spans", ALIVE, measured)
    return Signal("spans", DEGRADED, measured, "check agentihooks on the client machines")
