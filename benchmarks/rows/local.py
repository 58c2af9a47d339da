"""Every playbook and command, on this machine."""

import sys

from .. import harness
from ..harness import Bench
from ..tour import Fleet, brains, tour


def run(bench: Bench) -> None:
    for size in bench.options.sizes:
        _measure(bench, size)


def _measure(bench: Bench, size: int) -> None:
    with bench.sandbox(size) as host:
        robot, tag = host.start_robot()[1], host.variant(drain=1)
        variables = host.variables(image=tag, instances=brains(range(size), robot))
        del variables["brain_settle_time"], variables["brain_rehearse"]
        variables.update(ansible_connection="local", ansible_python_interpreter=sys.executable)

        def shell(*command: str) -> str:
            return harness.run(command, host.directory)

        hosts, following = {"sandbox": variables}, host.variant(drain=1, labels={"build": "next"})
        fleet = Fleet("local", host.directory, hosts, shell, str(host.shared), host.prefix, tag, following, robot)
        tour(bench, fleet, size)
