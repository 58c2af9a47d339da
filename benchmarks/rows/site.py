"""`site` against its peers: create all, nothing to do, change one, change all, and the outage."""

import contextlib
from collections.abc import Iterator
from functools import partial

from ..harness import Bench
from ..race import LABELS, race
from ..results import ratio
from ..workload import Workload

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
    for size in bench.options.sizes:
        found = race(bench, size, partial(_workload, bench, size))
        for step, above, below, must, aim in _COMPARISONS:
            value = ratio(found.get((step, above)), found.get((step, below)))
            bench.target(f"{LABELS[step]}: {above} / {below}", value, must, aim, at_least=below == "site", size=size)


@contextlib.contextmanager
def _workload(bench: Bench, size: int) -> Iterator[Workload]:
    with bench.sandbox(size) as host:
        yield Workload(host, size)
