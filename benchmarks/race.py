"""Take `site` and each peer through the workload's steps."""

import contextlib
import statistics
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

from .harness import Bench, seconds
from .outage import outages
from .peers.registry import PEERS
from .peers.tool import Missing, Site, Tool
from .workload import STEPS, Workload

LABELS = {**STEPS, "outage": "median outage", "worst": "longest outage"}


def race(
    bench: Bench, size: int, fresh: Callable[[], AbstractContextManager[Workload]], *, over_ssh: bool = False
) -> dict[tuple[str, str], float]:
    """Seconds by step and tool. Each tool gets a `fresh` workload."""
    found = {}
    kinds: list[type[Tool]] = [Site, *(PEERS[name] for name in bench.options.peers)]
    for kind in kinds:
        if over_ssh and not kind.over_ssh:
            continue
        try:
            tool = kind()
            if tool.version:
                bench.note(f"{tool.name} {tool.version}")
            with fresh() as workload:
                for step, who, value in _measure(bench, tool, workload):
                    label = f"over SSH: {LABELS[step]}" if over_ssh else LABELS[step]
                    found[step, who] = bench.figure(label, size, who, value)
        except Missing as reason:
            bench.note(f"{kind.name} is missing: {reason}")
    return found


def _measure(bench: Bench, tool: Tool, workload: Workload) -> Iterator[tuple[str, str, float]]:
    wanted = {"create", *(bench.options.steps or tool.steps)}
    if not workload.is_local:
        wanted.discard("image")
    for step in filter(wanted.__contains__, STEPS):
        before, affected = workload.ids(), workload.advance(step)
        action = tool.prepare(workload)
        workload.deliver()
        with contextlib.ExitStack() as stack:
            gaps = stack.enter_context(outages(workload)) if step == "all" and workload.is_local else []
            if step != "noop":
                times = {tool.name: seconds(action)}
            elif isinstance(tool, Site):
                inventory = None if workload.is_local else workload.directory / "inventory.json"
                times = dict(zip((tool.name, "ping"), bench.beside_ping(action, inventory), strict=True))
            else:
                times = {tool.name: bench.medians(action)[0]}
        workload.verify(affected, before)
        yield from ((step, who, value) for who, value in times.items())
        if gaps:
            yield from (("outage", tool.name, statistics.median(gaps)), ("worst", tool.name, max(gaps)))
