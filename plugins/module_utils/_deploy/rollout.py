"""Carry out a plan's container steps: rehearsals, memory, a canary, then the rest, and no more after a failure.

A step whose brain is busy or held is deferred, with the steps that depend on it. The caller may try those again.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Collection, Hashable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from .._base.clock import epoch
from .._base.errors import BrainError
from .._base.parallel import in_parallel
from .._docker.spec import Container
from .._plan.model import CHANGES, REMOVE, REPAIR, START, SWAPS, ContainerStep, Plan
from .._session.report import DEFERRED, DONE, FAILED, NOT_BEGUN, Outcome
from .._session.session import Session
from .._settings.contract import MEMORY
from .candidates import Candidates
from .containers import last_log_lines
from .deferral import Deferrals, needs_port_of
from .gate import Gate, NotReady, servers_to_attach
from .guard import Guard
from .in_place import InPlace
from .rehearsal import combination_of, needs_rehearsal, rehearse
from .swap import Swap

_STAGGER = 0.15
_UNDONE_WITH_TOKEN = "undone with the token change that it was part of"


class Rollout:
    """`only` limits it to some of the plan's steps. `rehearsed` holds the combinations that need no rehearsal."""

    def __init__(
        self, session: Session, plan: Plan, rehearsed: set[Hashable], only: Collection[str] | None = None
    ) -> None:
        self.session, self.plan, self._rehearsed = session, plan, rehearsed
        self.outcomes = {step.name: Outcome() for step in plan.steps if step.action in CHANGES}
        self.steps = [step for step in plan.steps if step.action in CHANGES and (only is None or step.name in only)]
        self._guard = Guard(session)
        self.deferrals = Deferrals(self._guard, self.steps, self.outcomes)
        self._failed = threading.Event()
        # While memory's token changes: the swaps that have passed the gate. They commit or are undone together.
        self._token_change: list[Swap] | None = None
        self._proven_images: set[str] = set()
        # Containers that are to be removed, and were stopped early because a swap needs their port.
        self._stopped_early: dict[str, InPlace] = {}
        self._candidates = Candidates(session.engine, plan)

    def run(self) -> dict[str, Outcome]:
        self.deferrals.defer_held()
        self._rehearse()
        if not self._must_stop:
            self.deferrals.look_early()
        swaps = self._to_do(*SWAPS)
        with self._candidates:
            self._candidates.create_ahead([] if self._must_stop else swaps[1:])
            self._change_memory([step for step in swaps if step.with_memory])
            self._canary_first([step for step in self._to_do(*SWAPS) if not step.with_memory])
        self._finish_early_stops()
        self._in_place(self._to_do(REMOVE))
        self._in_place(self._to_do(START, REPAIR), stop_on_failure=False)
        self._in_place(self._to_do(REMOVE, memory=True))
        return self.outcomes

    def _to_do(self, *actions: str, memory: bool = False) -> list[ContainerStep]:
        steps = (step for step in self.steps if step.action in actions and (step.name == MEMORY) == memory)
        return [step for step in steps if self.outcomes[step.name].result == NOT_BEGUN]

    @property
    def _must_stop(self) -> bool:
        # After Ctrl-C a token change is completed, since half of one cuts brains off.
        interrupted = self.session.interrupted.is_set() and not self._token_change
        return interrupted or (self._failed.is_set() and not self.session.request.emergency)

    def _removals_before(self, step: ContainerStep) -> list[ContainerStep]:
        return [other for other in self.steps if other.action == REMOVE and needs_port_of(step, other)]

    def _rehearse(self) -> None:
        session, contract = self.session, self.session.host.contract
        if not session.host.rehearse or session.request.emergency:
            return
        steps: dict[Hashable, ContainerStep] = {}
        for step in (*self._to_do(*SWAPS, memory=True), *self._to_do(*SWAPS)):
            # A snapshot that is brought back has run on its image already.
            if step.name not in session.request.seeds and (
                needs_rehearsal(step, contract) or self._removals_before(step)
            ):
                steps.setdefault(combination_of(step, contract), step)

        def attempt(step: ContainerStep) -> None:
            if self._must_stop:
                return
            outcome = self.outcomes[step.name]
            try:
                if (boot := rehearse(session, step)).problem:
                    outcome.log = boot.log
                    raise NotReady(boot.problem)
            except (BrainError, OSError) as error:
                outcome.failed_rehearsal, outcome.aftermath = True, "No brain was stopped for it."
                self._fail(step.name, f"its new container failed the rehearsal: {error}")

        due = [step for combination, step in steps.items() if combination not in self._rehearsed]
        in_parallel(attempt, due, min(session.host.parallel, 4))
        self._rehearsed.update(steps)

    def _change_memory(self, clients: list[ContainerStep]) -> None:
        self._in_place(self._to_do(START, REPAIR, memory=True), stop_on_failure=False)
        self._token_change = [] if clients and not self.session.request.emergency else None
        memory = self._to_do(*SWAPS, memory=True)
        # A bake here would leave the clients without memory for as long.
        self._swap_together(memory, bake=not clients and self._must_bake(memory, []))
        self._canary_first(clients)
        passed, self._token_change = self._token_change or [], None
        # A client that began a mission at the last moment keeps it, and is without memory until its turn comes.
        deferred = [step.name for step in clients if self.outcomes[step.name].result == DEFERRED]
        if passed and len(passed) + len(deferred) == len(clients) + 1:
            self._each(self._commit, passed)
            for name in deferred:
                self.outcomes[name].waiting_for += "; memory refuses its token meanwhile"
        elif passed:
            passed[0].undo(_UNDONE_WITH_TOKEN)
            self._each(lambda swap: swap.undo(_UNDONE_WITH_TOKEN), passed[1:])

    def _canary_first(self, steps: list[ContainerStep]) -> None:
        """Swap one brain for each image before the rest, preferring a running brain that changes to that image."""
        if not any(step.live or self._removals_before(step) for step in steps) and not self.plan.request.more_hosts:
            # New brains have no mission to lose, so they follow a canary as soon as it answers.
            canaries = list({_image_of(step): step for step in reversed(steps)}.values())[::-1]
            self._swap_together(*([step] for step in canaries), [step for step in steps if step not in canaries])
            return
        rest = list(steps)
        for step in sorted(steps, key=lambda step: not _moves_while_running(step)):
            if _image_of(step) in self._proven_images or self._must_stop:
                continue
            rest.remove(step)
            if self._has_proven_itself(step):
                self._swap_together([step])
            else:
                self._swap_together([step], bake=self._must_bake([step], self.steps))
            if self.outcomes[step.name].result != DEFERRED:
                self._proven_images.add(_image_of(step))
        self._swap_together(rest)

    def _must_bake(self, canary: list[ContainerStep], steps: list[ContainerStep]) -> bool:
        """Whether the canary's image is new to it, and is to go on to other running brains or to more hosts."""
        if not (canary and canary[0].new_image and self.session.host.bake_time) or self.plan.request.emergency:
            return False
        others = (step for step in steps if step is not canary[0] and _image_of(step) == _image_of(canary[0]))
        return self.plan.request.more_hosts or any(map(_moves_while_running, others))

    def _has_proven_itself(self, step: ContainerStep) -> bool:
        """Whether another brain here runs the step's new image already. If so, that one is watched for the bake time.

        An earlier run gave it the image: as a run for one brain, or one that was cut short in the bake.
        """
        session = self.session
        if not (_moves_while_running(step) and session.host.bake_time) or session.request.emergency:
            return False
        containers = self.plan.observed.fleet.containers.items()
        running = {
            name: each
            for name, each in containers
            if each.image_id == _image_of(step) and each.status in ("running", "restarting")
        }
        if not running:
            return False
        name = max(running, key=lambda name: _uptime(running[name]))
        if (remaining := session.host.bake_time - _uptime(running[name])) > 0:
            session.request.progress(name, f"baking: its image has to stay healthy for {remaining:.0f} s more")
            try:
                Gate(session.engine, session.host, name, running[name].id).watch(remaining, session.interrupted)
            except BrainError as error:
                self.outcomes[step.name].aftermath = "It was not stopped."
                self._fail(step.name, f"its new image failed the bake on {name}, which has it already: {error}")
        return True

    def _swap_together(self, *groups: list[ContainerStep], bake: bool = False) -> None:
        """Launch one group after another, `parallel` at a time. A brain that is only settling does not count."""
        parallel = self.session.host.parallel

        def launch(turn: tuple[int, ContainerStep]) -> Future[None] | None:
            position, step = turn
            # Brains that stop at one moment also start at one moment, and each is then down for longer.
            time.sleep(_STAGGER * position if step.live and position < parallel else 0)
            launched = self._launch(step)
            return settling.submit(self._settle, *launched, bake=bake) if launched else None

        with ThreadPoolExecutor(parallel) as settling:
            futures = [future for group in groups for future in in_parallel(launch, enumerate(group), parallel)]
        for future in filter(None, futures):
            future.result()

    def _launch(self, step: ContainerStep) -> tuple[Swap, Gate] | None:
        if self._must_stop or self.outcomes[step.name].result != NOT_BEGUN:
            return None
        swap = None
        try:
            swap = Swap.prepare(self.session, self.plan, step, self._candidates, self.outcomes[step.name])
            swap.must_attach = servers_to_attach(step, self.session.host.contract)
            if self._must_stop or not self._clear_the_way(step):
                swap.abandon()
                return None
        except (BrainError, OSError) as error:
            if swap:
                with suppress(BrainError, OSError):  # The next run removes what is left.
                    swap.abandon()
            self._fail(step.name, str(error))
            return None
        try:
            return swap, swap.launch()
        except (BrainError, OSError) as error:
            self._undo(swap, str(error))
            return None

    def _clear_the_way(self, step: ContainerStep) -> bool:
        """Stop the containers whose ports the step takes, and take the last look at its own. False if deferred."""
        for removal in self._removals_before(step):
            if removal.name not in self._stopped_early:
                if not self.deferrals.may_stop(removal):
                    return False
                change = InPlace(self.session, self.plan, removal, self.outcomes[removal.name])
                self._stopped_early[removal.name] = change
                change.stop()
        return self.deferrals.may_stop(step)

    def _finish_early_stops(self) -> None:
        """Remove each container whose port a new one has taken, and bring back the others."""
        for removal in self._stopped_early.values():
            takers = [step.name for step in self.steps if needs_port_of(step, removal.step)]
            if {self.outcomes[name].result for name in takers} & {DONE, DEFERRED}:
                self._attempt(removal)
            else:
                removal.put_back(f"{', '.join(takers)} was to take its port, and did not come up")

    def _settle(self, swap: Swap, gate: Gate, *, bake: bool) -> None:
        session, stage = self.session, ""
        try:
            gate.settle()
            if bake:
                stage, seconds = "it failed the bake: ", session.host.bake_time
                session.request.progress(swap.name, f"baking: its new image has to stay healthy for {seconds:g} s")
                gate.watch(seconds, session.interrupted)
        except BrainError as error:
            self._undo(swap, f"{stage}{error}")
            return
        if self._token_change is None:
            self._commit(swap)
        else:
            self._token_change.append(swap)

    def _commit(self, swap: Swap) -> None:
        try:
            swap.commit()
        except (BrainError, OSError) as error:
            self._fail(swap.name, f"its new container serves, and the next run has to tidy up: {error}")

    def _undo(self, swap: Swap, reason: str) -> None:
        self._failed.set()
        swap.outcome.log = last_log_lines(self.session, swap.new)
        swap.undo(reason)

    def _fail(self, name: str, reason: str) -> None:
        self._failed.set()
        self.outcomes[name].result, self.outcomes[name].error = FAILED, reason
        with suppress(OSError):
            self.session.journal.add(name, FAILED, reason)

    def _each(self, action: Callable[[Swap], None], swaps: Iterable[Swap]) -> None:
        in_parallel(action, swaps, self.session.host.parallel)

    def _in_place(self, steps: list[ContainerStep], *, stop_on_failure: bool = True) -> None:
        """Start, repair or remove containers. Starts go on after a failure, so that it keeps no other brain down."""

        def attempt(step: ContainerStep) -> None:
            if self._must_stop if stop_on_failure else self.session.interrupted.is_set():
                return
            if step.action != REMOVE or self.deferrals.may_stop(step):
                self._attempt(InPlace(self.session, self.plan, step, self.outcomes[step.name]))

        in_parallel(attempt, steps, self.session.host.parallel)

    def _attempt(self, change: InPlace) -> None:
        try:
            change.run()
        except (BrainError, OSError) as error:
            change.outcome.log = last_log_lines(self.session, change.live.id)
            self._fail(change.step.name, str(error))


def _image_of(step: ContainerStep) -> str:
    return step.record.image_id if step.record else ""


def _moves_while_running(step: ContainerStep) -> bool:
    return step.action in SWAPS and step.new_image and step.live is not None and step.live.is_up


def _uptime(container: Container) -> float:
    return time.time() - epoch(container.started_at) if container.status == "running" else 0
