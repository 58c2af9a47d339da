"""What the benchmarks need from a tool, and the collection as one."""

from tests.support.playbooks import playbook_command, write_inventory

from ..harness import Action, run
from ..workload import Workload


class Missing(Exception):
    """A peer cannot be had on this machine."""


class Tool:
    """Constructing a peer installs it, or raises Missing."""

    name: str
    version = ""
    steps: tuple[str, ...] = ("create", "noop", "one", "all")

    def prepare(self, workload: Workload) -> Action:
        """Write the tool's input, and return the part to time."""
        raise NotImplementedError


class Site(Tool):
    name = "site"

    def prepare(self, workload: Workload) -> Action:
        return playbook(workload, "site")


def playbook(workload: Workload, name: str, *args: str) -> Action:
    """One of the collection's playbooks, on the workload's inventory."""
    host = workload.host
    variables = host.variables(**workload.settings())
    # Tests shorten this wait. Users get the default, so that is what is timed.
    del variables["brain_settle_time"]
    command = playbook_command(name, write_inventory(host.directory, variables), *args)
    return lambda: run(command, host.directory)
