"""The installed brainctl's `ls` and `update --dry-run` against the ping floor."""

from functools import partial

from .. import harness
from ..harness import Bench
from ..peers.tool import playbook
from ..workload import Workload

# `update --plan` plans every container, and has no target.
_COMMANDS = {"ls": True, "update --dry-run": True, "update --plan": False}


def run(bench: Bench) -> None:
    for size in bench.options.sizes:
        _measure(bench, size)


def _measure(bench: Bench, size: int) -> None:
    with bench.sandbox(size) as host:
        playbook(Workload(host, size), "site")()
        installed = host.shared / "brainctl" / host.prefix / "bin/brainctl"
        for command, has_target in _COMMANDS.items():
            action = partial(harness.run, [installed, *command.split()], host.directory)
            if f"b{size - 1}" not in action():
                raise RuntimeError(f"brainctl {command} left out a brain")
            own, floor = bench.beside_ping(action)
            bench.figure(command, size, "brainctl", own)
            bench.figure(command, size, "ping", floor)
            limits = (0.5, 1 / 3) if has_target else ()
            bench.target(f"{command}: brainctl / ping", own / floor, *limits, size=size)
