"""`site` with nothing to do at four times the largest size, 200 against 50, and the module's memory."""

import sys

from ..harness import JUDGED_SIZE, Bench
from ..peers.tool import playbook
from ..workload import Workload

_FACTOR = 4
# Stands in for the host's Python, and notes the peak memory of each module that it runs.
_METER = """#!{python}
import resource, subprocess, sys
status = subprocess.call([sys.executable, *sys.argv[1:]])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=open(__file__ + ".log", "a"), flush=True)
sys.exit(status)
"""


def run(bench: Bench) -> None:
    small = min(max(bench.options.sizes), JUDGED_SIZE)
    (few, _), (many, megabytes) = _measure(bench, small), _measure(bench, _FACTOR * small)
    bench.target(f"nothing to do: site at {_FACTOR * small} brains / site", many / few, 1.6, 1.3, size=small)
    bench.target(f"module's peak MB at {_FACTOR * small} brains", megabytes, 100, size=small)


def _measure(bench: Bench, size: int) -> tuple[float, float]:
    """The time as a multiple of the ping floor beside it, since the two sizes are measured minutes apart."""
    with bench.sandbox(size) as host:
        workload = Workload(host, size)
        site = playbook(workload, "site")
        site()
        before = host.ids()
        own, floor = bench.beside_ping(site)
        meter = host.directory / "metered-python"
        meter.write_text(_METER.format(python=sys.executable))
        meter.chmod(0o755)
        playbook(workload, "site", "-e", f"ansible_python_interpreter={meter}")()
        peak = max(map(int, meter.with_suffix(".log").read_text().split())) / 1024
        workload.verify([], before)
    bench.figure("scale: nothing to do", size, "site", own)
    bench.figure("scale: nothing to do", size, "ping", floor)
    return own / floor, bench.figure("scale: peak memory", size, "module", peak, "MB")
