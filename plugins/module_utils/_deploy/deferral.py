"""Which of a plan's steps have to wait: those of busy or held brains, and those that cannot go without them."""

from __future__ import annotations

from collections.abc import Mapping

from .._base.parallel import in_parallel
from .._docker.spec import Container
from .._plan.memory import MemoryAuth, uses_memory
from .._plan.model import REMOVE, SWAPS, ContainerStep
from .._session.missions import IDLE
from .._session.report import DEFERRED, NOT_BEGUN, Outcome
from .._settings.contract import MEMORY
from .guard import Guard


def stops_a_container(step: ContainerStep) -> bool:
    return step.live is not None and step.action in (*SWAPS, REMOVE)


def needs_port_of(step: ContainerStep, other: ContainerStep) -> bool:
    """Whether the step's new container publishes a port that the other's present one has."""
    if step is other or step.action not in SWAPS or not (step.result and other.live):
        return False
    return any(new.port == old.port for new in step.result.ports for old in other.live.spec.ports)


def _depends_on(step: ContainerStep, other: ContainerStep) -> bool:
    """Whether `step` has to wait for as long as the other's container stays as it is."""
    if other.live and step.name == MEMORY:
        if other.with_memory or (step.action == REMOVE and uses_memory(other.live.spec)):
            return True
        # A brain on its way out would lose its memory in mid-mission.
        if other.action == REMOVE and step.action in SWAPS and other.live.is_up:
            return MemoryAuth(step.result).refuses(other.live.spec)
    if other.live and other.name == MEMORY and step.action in SWAPS:
        return step.with_memory or MemoryAuth(other.live.spec).refuses(step.result)
    return needs_port_of(step, other)


class Deferrals:
    """Asks the guard about steps, and marks the outcomes of those that have to wait."""

    def __init__(self, guard: Guard, steps: list[ContainerStep], outcomes: Mapping[str, Outcome]) -> None:
        self._guard, self._steps, self._outcomes = guard, steps, outcomes
        # The brains whose missions are worth waiting for.
        self.busy: dict[str, Container] = {}
        self._begun: set[str] = set()

    def defer_held(self) -> None:
        for step in filter(stops_a_container, self._steps):
            if hold := self._guard.hold_on(step.name):
                self._defer(step, hold)

    def predict(self) -> dict[str, str]:
        """For check mode: defer what is held, and return what each other brain that is to stop is doing."""
        self.defer_held()
        stopping = (step for step in filter(stops_a_container, self._steps) if step.name != MEMORY)
        containers = {step.name: step.live for step in stopping if step.live}
        found = in_parallel(lambda name: self._guard.activity(name, containers[name]), containers, 8)
        return {name: str(each) for name, each in zip(containers, found, strict=True) if each.state != IDLE}

    def look_early(self) -> None:
        """Look now at brains whose data would be copied in vain, or that other steps depend on."""
        waiting = [step for step in self._steps if self._outcomes[step.name].result == NOT_BEGUN]
        early = {
            step.name: step
            for step in filter(stops_a_container, waiting)
            if step.new_image or step.with_memory or step.action == REMOVE
        }
        containers = {name: step.live for name, step in early.items() if step.live}
        for name, obstacle in self._guard.obstacles(containers).items():
            self._defer_busy(early[name], obstacle)

    def may_stop(self, step: ContainerStep) -> bool:
        """The last look before the signal."""
        if self._outcomes[step.name].result == DEFERRED:
            return False
        if step.live and (obstacle := self._guard.obstacle(step.name, step.live)):
            self._defer_busy(step, obstacle)
            return False
        self._begun.add(step.name)
        return True

    def _defer_busy(self, step: ContainerStep, obstacle: str) -> None:
        if step.live:
            self.busy[step.name] = step.live
        self._defer(step, obstacle)

    def _defer(self, step: ContainerStep, reason: str) -> None:
        self._outcomes[step.name].result, self._outcomes[step.name].waiting_for = DEFERRED, reason
        for other in self._steps:
            can_wait = self._outcomes[other.name].result == NOT_BEGUN and other.name not in self._begun
            if can_wait and _depends_on(other, step):
                self._defer(other, f"has to wait for {step.name}")
