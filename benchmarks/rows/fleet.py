"""`site` against the peers that have an inventory, over SSH, with the brains spread over three hosts."""

import contextlib
from collections.abc import Iterator
from functools import partial

from tests.equipment.lab.hosts import Lab

from ..harness import Bench
from ..race import LABELS, race
from ..spread import SpreadWorkload, three_hosts
from ..workload import Workload


def run(bench: Bench) -> None:
    with three_hosts(bench) as lab:
        for size in bench.options.sizes:
            found = race(bench, size, partial(_workload, bench, size, lab), over_ssh=True)
            for (step, who), value in found.items():
                if who == "ping":
                    bench.target(f"over SSH: {LABELS[step]}: site / ping", found[step, "site"] / value, size=size)
                elif (step, who) == ("all", "compose-playbook"):
                    what = f"over SSH: {LABELS[step]}: site / {who}"
                    bench.target(what, found[step, "site"] / value, 1.15, 1, size=size, judged_at=200)
                elif who != "site":
                    bench.target(f"over SSH: {LABELS[step]}: {who} / site", value / found[step, "site"], size=size)


@contextlib.contextmanager
def _workload(bench: Bench, size: int, lab: Lab) -> Iterator[Workload]:
    with bench.sandbox(size) as host:
        workload = SpreadWorkload(host, size, lab)
        yield workload
        workload.clear()
