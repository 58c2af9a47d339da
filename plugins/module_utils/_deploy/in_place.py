"""Start, repair or remove a container that exists. None of these needs a swap."""

from __future__ import annotations

import time
from contextlib import suppress

from .._base.clock import epoch
from .._base.errors import BrainError
from .._docker.spec import RESTART_POLICY, Container
from .._plan.data_directories import data_directory_of
from .._plan.model import REMOVE, START, ContainerStep, Plan
from .._session.report import DONE, DOWN, PAST_TENSE, UNDONE, Outcome
from .._session.session import Session
from .containers import start_alone
from .gate import Gate

# Seconds. Docker too takes a container that has run this long to be out of its loop.
_PROVEN_UPTIME = 10


class InPlace:
    def __init__(self, session: Session, plan: Plan, step: ContainerStep, outcome: Outcome) -> None:
        if step.live is None:
            raise ValueError(f"{step.name} has no container to {step.action}")
        self.session, self.step, self.outcome = session, step, outcome
        self.live: Container = step.live
        self._data_directory = data_directory_of(plan, step) or session.layout.data_directory(step.name)

    def run(self) -> None:
        session, step, live = self.session, self.step, self.live
        if step.action == REMOVE:
            self.stop()
            session.engine.remove(live.id)
        else:
            session.request.progress(step.name, "starting" if step.action == START else "repairing")
            if live.restart_policy != RESTART_POLICY:
                session.engine.set_restart_policy(live.id, RESTART_POLICY)
        # Since the plan, it may have come up by itself and begun a mission.
        if step.action == START and live.status == "restarting" and self._is_still_looping():
            session.engine.stop(live.id, session.host.stop_timeout)  # Or it would sit out a back-off of up to a minute.
            gate = self._start()
            if session.host.bake_time:
                session.request.progress(step.name, f"watching for {session.host.bake_time:g} s, since it was looping")
                gate.watch(session.host.bake_time, session.interrupted)
        elif step.action == START:
            self._start()
        what = PAST_TENSE[step.action] + (" after a kill" if self.outcome.killed else "")
        session.journal.add(step.name, what, ", ".join(step.causes))
        self.outcome.result = DONE

    def _is_still_looping(self) -> bool:
        now = self.session.engine.inspect(self.live.id)
        return now is not None and (now.status != "running" or time.time() - epoch(now.started_at) < _PROVEN_UPTIME)

    def stop(self) -> None:
        """The first half of a removal, which frees the container's ports. `put_back` undoes it."""
        self.session.request.progress(self.step.name, "stopping")
        self.outcome.killed |= self.session.engine.stop(self.live.id, self.session.host.stop_timeout)

    def put_back(self, reason: str) -> None:
        outcome = self.outcome
        outcome.result, outcome.error, outcome.aftermath = UNDONE, reason, "It was not removed, and is as it was."
        try:
            if self.live.is_up:
                self.session.request.progress(self.step.name, "starting again")
                start_alone(self.session, self.live.id, self._data_directory)
                Gate(self.session.engine, self.session.host, self.step.name, self.live.id).wait(any_identity=True)
        except BrainError as error:
            outcome.result, outcome.error, outcome.aftermath = DOWN, f"{reason}; then its start failed: {error}", ""
        with suppress(OSError):
            self.session.journal.add(self.step.name, outcome.result, outcome.error)

    def _start(self) -> Gate:
        start_alone(self.session, self.live.id, self._data_directory)
        gate = Gate(self.session.engine, self.session.host, self.step.name, self.live.id)
        gate.pass_through()
        return gate
