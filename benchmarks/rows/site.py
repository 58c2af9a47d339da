"""`site` against its peers: create all, nothing to do, change one, change all, and the outage."""

import contextlib
from collections.abc import Iterator
from functools import partial

from ..harness import Bench
from ..race import LABELS, race
from ..results import ratio
from ..workload import Workload

# By step and the two tools whose times are divided: the must and the aim for each number of brains.
_COMPARISONS: dict[tuple[str, str, str], dict[int, tuple[float, float | None]]] = {
    ("noop", "site", "ping"): {6: (1.35, 1.15), 50: (1.45, 1.25)},
    ("noop", "pyinfra", "site"): {50: (3, 3.5)},
    ("noop", "site", "compose-playbook"): {},
    ("noop", "stock", "site"): {},
    ("create", "site", "bare-api"): {50: (1.5, 1.25)},
    ("create", "site", "compose-playbook"): {},
    ("one", "site", "compose-playbook"): {6: (1.05, 0.9)},
    ("all", "site", "compose-playbook"): {6: (1.3, 1)},
    ("outage", "site", "compose"): {50: (0.25, None)},
    ("outage", "site", "bare-api"): {},
}


def run(bench: Bench) -> None:
    for size in bench.options.sizes:
        found = race(bench, size, partial(_workload, bench, size))
        for (step, above, below), limits in _COMPARISONS.items():
            what, value = (
                f"{LABELS[step]}: {above} / {below}",
                ratio(found.get((step, above)), found.get((step, below))),
            )
            if value is not None or size in limits:
                bench.target(f"{what} ({size})", value, *limits.get(size, ()), at_least=below == "site")


@contextlib.contextmanager
def _workload(bench: Bench, size: int) -> Iterator[Workload]:
    with bench.sandbox(size) as host:
        yield Workload(host, size)
