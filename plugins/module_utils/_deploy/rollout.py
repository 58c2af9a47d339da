"""Carry out a plan's container steps: memory, then a canary, then the rest together, and no more after a failure."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from .._base.errors import BrainError
from .._base.parallel import in_parallel
from .._docker.spec import RESTART_POLICY
from .._plan.data_directories import data_directory_of
from .._plan.model import CHANGES, REMOVE, REPAIR, START, SWAPS, ContainerStep, Plan
from .._session.report import DONE, FAILED, Outcome
from .._session.session import Session
from .._settings.contract import MEMORY
from .candidates import Candidates
from .containers import last_log_lines, start_alone
from .gate import Gate
from .swap import Swap

_STAGGER = 0.15


class Rollout:
    def __init__(self, session: Session, plan: Plan) -> None:
        self.session, self.plan = session, plan
        self.outcomes = {step.name: Outcome() for step in plan.steps if step.action in CHANGES}
        self._failed = threading.Event()
        # While memory's token changes: the swaps that have passed the gate. They commit or are undone together.
        self._token_change: list[Swap] | None = None
        self._images_with_canary: set[str] = set()
        self._candidates = Candidates(session.engine, plan)

    def run(self) -> dict[str, Outcome]:
        steps = [step for step in self.plan.steps if step.name in self.outcomes]
        memory = [step for step in steps if step.name == MEMORY and step.action != REMOVE]
        swaps = [step for step in steps if step.action in SWAPS and step.name != MEMORY]
        removals = [step for step in steps if step.action == REMOVE and step.name != MEMORY]
        needed_ports = {binding.port for step in swaps if step.result for binding in step.result.ports}
        in_the_way = [
            step for step in removals if step.live and any(each.port in needed_ports for each in step.live.spec.ports)
        ]
        self._in_place(in_the_way)
        with self._candidates:
            self._candidates.create_ahead(swaps[1:])
            self._change_memory(memory, [step for step in swaps if step.with_memory])
            self._canary_first([step for step in swaps if not step.with_memory])
        self._in_place([step for step in removals if step not in in_the_way])
        self._in_place(
            [step for step in steps if step.action in (START, REPAIR) and step.name != MEMORY], stop_on_failure=False
        )
        self._in_place([step for step in steps if step.name == MEMORY and step.action == REMOVE])
        return self.outcomes

    @property
    def _must_stop(self) -> bool:
        # After Ctrl-C a token change is completed, since half of one cuts brains off.
        interrupted = self.session.interrupted.is_set() and not self._token_change
        return interrupted or (self._failed.is_set() and not self.session.request.emergency)

    def _change_memory(self, memory: list[ContainerStep], clients: list[ContainerStep]) -> None:
        self._in_place([step for step in memory if step.action not in SWAPS])
        self._token_change = [] if clients and not self.session.request.emergency else None
        self._swap_together([step for step in memory if step.action in SWAPS])
        self._canary_first(clients)
        passed, self._token_change = self._token_change or [], None
        if len(passed) == len(clients) + 1:
            self._each(self._commit, passed)
        elif passed:
            passed[0].undo("undone with the token change that it was part of")
            self._each(lambda swap: swap.undo("undone with the token change that it was part of"), passed[1:])

    def _canary_first(self, steps: list[ContainerStep]) -> None:
        """Swap one brain for each image before the rest, preferring a running brain that changes to that image."""
        rest, canaries = list(steps), []
        for step in sorted(steps, key=lambda step: not (step.new_image and step.live)):
            image = step.record.image_id if step.record else ""
            if image not in self._images_with_canary:
                self._images_with_canary.add(image)
                rest.remove(step)
                canaries.append([step])
        if any(step.live for step in steps):
            for group in (*canaries, rest):
                self._swap_together(group)
        else:
            # New brains have no mission to lose, so they follow a canary as soon as it answers.
            self._swap_together(*canaries, rest)

    def _swap_together(self, *groups: list[ContainerStep]) -> None:
        """Launch one group after another, `parallel` at a time. A brain that is only settling does not count."""
        parallel = self.session.host.parallel

        def launch(turn: tuple[int, ContainerStep]) -> Future[None] | None:
            position, step = turn
            # Brains that stop at one moment also start at one moment, and each is then down for longer.
            time.sleep(_STAGGER * position if step.live and position < parallel else 0)
            return self._launch(step, settling)

        with ThreadPoolExecutor(parallel) as settling:
            launched = [future for group in groups for future in in_parallel(launch, enumerate(group), parallel)]
        for future in filter(None, launched):
            future.result()

    def _launch(self, step: ContainerStep, settling: ThreadPoolExecutor) -> Future[None] | None:
        if self._must_stop:
            return None
        try:
            swap = Swap.prepare(self.session, self.plan, step, self._candidates, self.outcomes[step.name])
        except (BrainError, OSError) as error:
            self._fail(step.name, error)
            return None
        try:
            return settling.submit(self._settle, swap, swap.launch())
        except (BrainError, OSError) as error:
            self._undo(swap, error)
            return None

    def _settle(self, swap: Swap, gate: Gate) -> None:
        try:
            gate.settle()
        except BrainError as error:
            self._undo(swap, error)
        else:
            (self._commit if self._token_change is None else self._token_change.append)(swap)

    def _commit(self, swap: Swap) -> None:
        try:
            swap.commit()
        except (BrainError, OSError) as error:
            self._fail(
                swap.swap_record.name, BrainError(f"its new container serves, and the next run has to tidy up: {error}")
            )

    def _undo(self, swap: Swap, error: Exception) -> None:
        self._failed.set()
        swap.outcome.log = last_log_lines(self.session, swap.swap_record.new)
        swap.undo(str(error))

    def _fail(self, name: str, error: Exception) -> None:
        self._failed.set()
        self.outcomes[name].result, self.outcomes[name].error = FAILED, str(error)
        with suppress(OSError):
            self.session.journal.add(name, FAILED, str(error))

    def _each(self, action: Callable[[Swap], None], swaps: Iterable[Swap]) -> None:
        in_parallel(action, swaps, self.session.host.parallel)

    def _in_place(self, steps: list[ContainerStep], *, stop_on_failure: bool = True) -> None:
        """Start, repair or remove containers. Starts go on after a failure, so that it keeps no other brain down."""
        halted = self._must_stop if stop_on_failure else self.session.interrupted.is_set()

        def attempt(step: ContainerStep) -> None:
            if halted or (stop_on_failure and self._must_stop):
                return
            try:
                self._change_in_place(step)
            except (BrainError, OSError) as error:
                self.outcomes[step.name].log = last_log_lines(self.session, step.live.id) if step.live else []
                self._fail(step.name, error)

        in_parallel(attempt, steps, self.session.host.parallel)

    def _change_in_place(self, step: ContainerStep) -> None:
        session, engine, outcome = self.session, self.session.engine, self.outcomes[step.name]
        if (live := step.live) is None:
            raise ValueError(f"{step.name} has no container to {step.action}")
        session.request.progress(step.name, {REMOVE: "stopping", START: "starting", REPAIR: "repairing"}[step.action])
        if step.action == REMOVE:
            outcome.killed = engine.stop(live.id, session.host.stop_timeout)
            engine.remove(live.id)
        elif live.restart_policy != RESTART_POLICY:
            engine.set_restart_policy(live.id, RESTART_POLICY)
        if step.action == START:
            if live.status == "restarting":
                engine.stop(live.id, session.host.stop_timeout)  # Or it would sit out a back-off of up to a minute.
            start_alone(
                session, live.id, data_directory_of(self.plan, step) or str(session.layout.data_directory(step.name))
            )
            Gate(engine, session.host, step.name, live.id).pass_through()
        what = {REMOVE: "removed", START: "started", REPAIR: "repaired"}[step.action]
        session.journal.add(step.name, f"{what} after a kill" if outcome.killed else what, ", ".join(step.causes))
        outcome.result = DONE
