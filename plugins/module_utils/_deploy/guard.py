"""The mission guard: no run stops a brain that is in mid-mission or held, unless it was told to."""

from __future__ import annotations

import time
from collections.abc import Mapping
from contextlib import suppress

from .._base.parallel import in_parallel
from .._docker.spec import Container
from .._session.missions import BUSY, IDLE, UNKNOWN, Activity, activity_of
from .._session.session import Session
from .._settings.contract import MEMORY
from .._state.holds import load_holds

_POLL_SECONDS = 1.0


class Guard:
    """An obstacle is the reason, in words, why a container may not be stopped now. It is empty if there is none."""

    def __init__(self, session: Session) -> None:
        self._session = session

    @property
    def _ignores_missions(self) -> bool:
        return self._session.host.interrupt or self._session.request.emergency

    def hold_on(self, name: str) -> str:
        """The hold that counts in this run. It is someone's wish, so a run has to name the brain and interrupt too."""
        host, request = self._session.host, self._session.request
        if request.emergency or (host.interrupt and name in request.named(host)):
            return ""
        return str(load_holds(self._session.layout).on(name) or "")

    def activity(self, name: str, container: Container) -> Activity:
        # A mission goes on while memory is recreated.
        if name == MEMORY or (now := self._session.engine.inspect(container.id)) is None:
            return Activity(IDLE)
        return activity_of(self._session.engine, self._session.host.contract, now)

    def obstacles(self, containers: Mapping[str, Container]) -> dict[str, str]:
        """An early look, which spares work on a container that could not be stopped anyway."""

        def look(name: str) -> str:
            if (hold := self.hold_on(name)) or self._ignores_missions:
                return hold
            activity = self.activity(name, containers[name])
            return str(activity) if activity.state == BUSY else ""

        return {name: found for name, found in zip(containers, in_parallel(look, containers, 8), strict=True) if found}

    def obstacle(self, name: str, container: Container) -> str:
        """The last look. Call it just before the signal: it records a mission that the stop is going to end."""
        session = self._session
        if hold := self.hold_on(name):
            return hold
        activity = self.activity(name, container)
        if activity.state == UNKNOWN:
            session.notices.notes.append(f"{name}: taken to be idle, though it may not have been: {activity.reason}.")
        if activity.state != BUSY:
            return ""
        if not self._ignores_missions:
            return str(activity)
        why = "an emergency" if session.request.emergency else "told to interrupt"
        session.notices.warnings.append(f"{name}: its mission was ended ({why}); it was {activity}")
        with suppress(OSError):
            session.journal.add(name, "mission ended", f"{why}; it was {activity}")
        return ""

    def wait_for(self, containers: Mapping[str, Container], *, any_one: bool = False) -> dict[str, str]:
        """Wait for missions to end, and return the obstacles that remain. A hold is not waited for.

        Other runs may have the host meanwhile, so read the state and the containers again afterwards.
        `any_one` returns as soon as one of the containers is free.
        """
        session = self._session
        found = self.obstacles(containers)
        if session.mission_deadline is None:
            session.mission_deadline = time.monotonic() + session.host.wait_idle
        deadline = session.mission_deadline

        def is_over() -> bool:
            if session.interrupted.is_set() or time.monotonic() >= deadline:
                return True
            return all(map(self.hold_on, found)) or (any_one and len(found) < len(containers))

        if session.request.check or is_over():
            return found
        for name in (name for name in found if not self.hold_on(name)):
            left = round(deadline - time.monotonic())
            session.request.progress(name, f"waiting up to {left} s for its mission to end; {found[name]}")
        with session.unlocked():
            while not is_over():
                # Each look starts a process in every brain, so many brains are looked at less often.
                pause = _POLL_SECONDS * max(1, len(containers) / 5)
                session.interrupted.wait(min(pause, deadline - time.monotonic()))
                found = self.obstacles(containers)
        return found
