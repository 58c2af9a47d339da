"""A playbook of stock modules that loops over the brains."""

from pathlib import Path

from ..harness import Action, run
from ..workload import STOP_TIMEOUT, Workload
from . import install
from .tool import Tool


class Stock(Tool):
    name = "stock"
    steps = ("create", "noop")

    def __init__(self) -> None:
        self._bin, self.version = install.ansible()

    def prepare(self, workload: Workload) -> Action:
        workload.give_shared_files()
        common = {"stop_timeout": STOP_TIMEOUT}
        python = {"ansible_python_interpreter": self._bin / "python"} if workload.is_local else {}
        inventory = workload.inventory(lambda brains: {**common, **python, "brains": workload.containers(brains)})
        command = [self._bin / "ansible-playbook", "-i", inventory, Path(__file__).with_name("stock.yml")]
        return lambda: run(command, workload.directory)
