"""What the benchmarks need from a tool, and the collection as one."""

from abc import ABC, abstractmethod
from typing import Any

from tests.support.playbooks import playbook_command

from ..harness import Action, run
from ..workload import Brain, Workload


class Missing(Exception):
    """A peer cannot be had on this machine."""


class Tool(ABC):
    """Constructing a peer installs it, or raises Missing."""

    name: str
    version = ""
    steps: tuple[str, ...] = ("create", "noop", "one", "all")
    over_ssh = True

    @abstractmethod
    def prepare(self, workload: Workload) -> Action:
        """Write the tool's input, and return the part to time."""


class Site(Tool):
    name = "site"

    def prepare(self, workload: Workload) -> Action:
        return playbook(workload, "site")


def playbook(workload: Workload, name: str, *args: str) -> Action:
    """One of the collection's playbooks, on the workload's inventory."""

    def variables(brains: list[Brain]) -> dict[str, Any]:
        found: dict[str, Any] = workload.host.variables(**workload.settings(brains))
        # Tests shorten or skip these. Users get the defaults, so those are timed.
        # The bake time stays at zero, since it is a plain wait.
        del found["brain_settle_time"], found["brain_rehearse"]
        return found

    command = playbook_command(name, workload.inventory(variables), *args)
    return lambda: run(command, workload.directory)
