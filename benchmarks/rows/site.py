"""`site` against its peers: create all, nothing to do, change one, change all, and the outage."""

import contextlib
import statistics
from collections.abc import Iterator

from ..harness import Bench, seconds
from ..outage import outages
from ..peers.registry import PEERS
from ..peers.tool import Missing, Site, Tool
from ..results import ratio
from ..workload import STEPS, Workload

_LABELS = {**STEPS, "outage": "median outage", "worst": "longest outage"}
# The step, whose time is divided by whose, and the must and the aim.
_COMPARISONS = [
    ("noop", "site", "ping", 2.2, 1.6),
    ("noop", "stock", "site", None, 50),
    ("noop", "pyinfra", "site", None, 2),
    ("noop", "site", "compose-playbook", None, None),
    ("create", "stock", "site", 7, None),
    ("create", "site", "compose", None, 1),
    ("create", "site", "bare-api", None, None),
    ("one", "site", "compose", None, None),
    ("all", "site", "compose", 1.25, 1),
    ("all", "site", "bare-api", None, None),
    ("outage", "site", "compose", 1 / 3, 1 / 4),
]


def run(bench: Bench) -> None:
    tools = [Site(), *_peers(bench)]
    for size in bench.options.sizes:
        found = {
            (step, who): bench.figure(_LABELS[step], size, who, value)
            for tool in tools
            for step, who, value in _measure(bench, tool, size)
        }
        for step, above, below, must, aim in _COMPARISONS:
            value = ratio(found.get((step, above)), found.get((step, below)))
            bench.target(f"{_LABELS[step]}: {above} / {below}", value, must, aim, at_least=below == "site", size=size)


def _peers(bench: Bench) -> Iterator[Tool]:
    for name in bench.options.peers:
        try:
            peer = PEERS[name]()
        except Missing as reason:
            bench.note(f"{name} is missing: {reason}")
        else:
            if peer.version:
                bench.note(f"{name} {peer.version}")
            yield peer


def _measure(bench: Bench, tool: Tool, size: int) -> Iterator[tuple[str, str, float]]:
    wanted = {"create", *(bench.options.steps or tool.steps)}
    with bench.sandbox(size) as host:
        workload = Workload(host, size)
        for step in filter(wanted.__contains__, STEPS):
            before, affected = host.ids(), workload.advance(step)
            action = tool.prepare(workload)
            with contextlib.ExitStack() as stack:
                gaps = stack.enter_context(outages(workload)) if step == "all" else []
                if step != "noop":
                    times = {tool.name: seconds(action)}
                elif isinstance(tool, Site):
                    times = dict(zip((tool.name, "ping"), bench.beside_ping(action), strict=True))
                else:
                    times = {tool.name: bench.medians(action)[0]}
            workload.verify(affected, before)
            yield from ((step, who, value) for who, value in times.items())
            if gaps:
                yield from (("outage", tool.name, statistics.median(gaps)), ("worst", tool.name, max(gaps)))
