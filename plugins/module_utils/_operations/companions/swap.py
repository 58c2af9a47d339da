"""Replace several containers of a companion system as one step, which succeeds or is undone, even after a kill."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

from ..._base.errors import BrainError
from ..._deploy.containers import give_name, last_log_lines, stop_for_good
from ..._deploy.gate import Gate
from ..._deploy.probe import NoAnswer
from ..._docker.spec import RESTART_POLICY, Container
from ..._plan.drift import causes_of, compare, image_difference
from ..._state.companions import BEGUN, PASSED, STARTED, UNDOING, StackSwap, UndoNotes
from .service import Service
from .stack import Stack

# The suffix of a new container's name. A brain's is `.next`, and the brains' recovery would remove those.
CANDIDATE = ".new"
# The least ready timeout, in seconds, of the services that are slow to start.
_READY_TIMEOUTS = {"postgres": 120, "neo4j": 180, "keeper": 600}


class System(Protocol):
    """What a swap needs from the companion system whose containers it replaces."""

    def problem(self, service: str, container: Container) -> str | None:
        """Why a running container is not ready. It may raise `NoAnswer`, or `NotReady` if waiting cannot help."""

    def rewind(self, notes: UndoNotes) -> None:
        """Put the data back as it was before the swap, whose containers are stopped. Safe to repeat."""

    def clean_up(self, notes: UndoNotes) -> None:
        """Remove or rename what was kept for an undo, once the swap has succeeded. Safe to repeat."""


class _ServiceGate(Gate):
    def __init__(self, stack: Stack, system: System, service: str, container: str) -> None:
        host = stack.session.host
        host = replace(host, ready_timeout=max(host.ready_timeout, _READY_TIMEOUTS.get(service, 0)))
        super().__init__(stack.engine, host, service, container)
        self._system = system

    def _problem(self) -> str | None:
        try:
            return self._system.problem(self._name, self._started)
        except NoAnswer as error:
            return str(error)


class Swapper:
    def __init__(self, stack: Stack, system: System) -> None:
        self.stack, self.engine, self.system = stack, stack.engine, system

    @property
    def _swap(self) -> StackSwap:
        return self.stack.record.swap

    def causes(self, service: Service) -> list[str]:
        """Why the service needs a new container, if it does."""
        stack = self.stack
        if (live := stack.live.get(service.name)) is None:
            return ["new"]
        differences = compare(stack.spec(service), live, stack.image(live.image_id))
        if not stack.runs(live, service.image):
            differences.insert(0, image_difference(live.spec.image, service.image))
        causes = causes_of(differences)
        # A running container goes on seeing the directory that was removed.
        if any(Path(each.source) in stack.created for each in service.data):
            causes.append("its data directory is new")
        return causes

    def deploy(
        self,
        services: Sequence[Service],
        *,
        remove: Sequence[str] = (),
        force: Mapping[str, str] | None = None,
        while_stopped: Callable[[], None] | None = None,
    ) -> None:
        """Converge `services`, starting them in order. `force` gives, by service, a further reason to recreate it.

        `while_stopped` runs after the old containers have stopped and before the new ones start.
        """
        stack, changing = self.stack, []
        for service in services:
            forced = [force[service.name]] if force and service.name in force and service.name in stack.live else []
            if causes := self.causes(service) + forced:
                stack.will(f"{'recreate' if service.name in stack.live else 'create'} {service.name}", *causes)
                changing.append(service)
        for name in remove:
            stack.will(f"remove {name}", "no longer wanted; its data stays")
        self.start_stopped([service.name for service in services if service not in changing])
        if not stack.check and (changing or remove):
            self._replace(changing, remove, while_stopped)

    def note(self, **notes: Any) -> None:
        """Save fields of `UndoNotes`. Call it from `while_stopped`, before the step that an undo has to reverse."""
        self._save(notes=replace(self._swap.notes, **notes))

    def recover(self) -> None:
        """Finish or undo the swap of a run that was interrupted."""
        stack = self.stack
        if not (self._swap.phase or any(name.endswith(CANDIDATE) for name in stack.live)):
            return
        if not stack.will("heal", "an earlier run was cut short"):
            return
        if self._swap.phase == STARTED:
            # The new containers may have served for days, so they stay if they work.
            with suppress(BrainError):
                self._start(self._swap.new)
                self._save(phase=PASSED)
        if self._swap.phase == PASSED:
            self._commit()
        elif self._swap.phase and (trouble := self._undo()):
            stack.report.warnings.append(f"{stack.system}: {trouble}")
        for name, stray in stack.live.items():
            if name.endswith(CANDIDATE) and not stray.has_run:
                self.engine.remove(stray.id)
        stack.observe()

    def start_stopped(self, names: Sequence[str]) -> None:
        """Start those of these services whose containers have stopped."""
        stack, stopped = self.stack, {}
        for name in names:
            live = stack.live[name]
            if live.restart_policy != RESTART_POLICY and stack.will(f"repair {name}", "restart policy"):
                self.engine.set_restart_policy(live.id, RESTART_POLICY)
            if not live.is_up and stack.will(f"start {name}", live.status):
                self._stop(name, live.id)
                stopped[name] = live.id
        if stopped:
            self._start(stopped)
            stack.observe()

    def _replace(
        self, services: Sequence[Service], remove: Sequence[str], while_stopped: Callable[[], None] | None
    ) -> None:
        stack, prefix = self.stack, self.stack.session.host.prefix
        new = {}
        for service in services:
            name = stack.container_name(service.name)
            request = stack.spec(service).create_request(prefix, name.removeprefix(prefix))
            # A reboot must not start it beside the old one.
            request["HostConfig"]["RestartPolicy"] = {"Name": "no"}
            new[service.name] = self.engine.create(name + CANDIDATE, request)
        old = {name: stack.live[name].id for name in (*remove, *new) if name in stack.live}
        were_up = [name for name in old if stack.live[name].status not in ("exited", "created")]
        self._save(phase=BEGUN, old=old, new=new, were_up=were_up)
        try:
            for name, container in reversed(old.items()):
                self._stop(name, container)
            if while_stopped:
                while_stopped()
            if stack.session.interrupted.is_set():
                raise BrainError("interrupted")
            self._save(phase=STARTED)
            self._start(new)
        except (BrainError, OSError) as error:
            try:
                trouble = self._undo()
            except (BrainError, OSError) as undo_error:
                raise BrainError(f"{error}\nIT IS DOWN, and the next run goes on undoing: {undo_error}") from error
            raise BrainError(f"{error}\nThe change was undone. {trouble}".rstrip()) from error
        self._save(phase=PASSED)
        self._commit()

    def _stop(self, name: str, container: str) -> None:
        stack = self.stack
        if stop_for_good(stack.session, container, stack.session.host.stop_timeout):
            stack.report.warnings.append(f"{stack.system}: {name} had to be killed; raise brain_stop_timeout")

    def _start(self, containers: Mapping[str, str]) -> None:
        gates, name = {}, ""
        try:
            for name, container in containers.items():
                self.engine.set_restart_policy(container, RESTART_POLICY)
                self.engine.start(container)
                gates[name] = _ServiceGate(self.stack, self.system, name, container)
                gates[name].wait()
            for name in gates:
                gates[name].settle()
        except BrainError as error:
            log = (f"  | {line}" for line in last_log_lines(self.stack.session, containers[name]))
            raise BrainError("\n".join([f"{name}: {error}", *log])) from error

    def _commit(self) -> None:
        for container in self._swap.old.values():
            self.engine.remove(container)
        for service, container in self._swap.new.items():
            give_name(self.stack.session, container, self.stack.container_name(service))
        try:
            self.system.clean_up(self._swap.notes)
        except (BrainError, OSError) as error:
            self.stack.report.warnings.append(f"{self.stack.system}: could not tidy up: {error}")
        self._finish()

    def _undo(self) -> str:
        """Bring the old containers back. Returns what is wrong with them, if anything."""
        with suppress(BrainError):  # A full disk must not keep the old containers down.
            self._save(phase=UNDOING)
        for name, container in reversed(self._swap.new.items()):
            self._stop(name, container)
            self.engine.remove(container)
        if self._swap.notes != UndoNotes():
            self.system.rewind(self._swap.notes)
            # What the old containers write from here on must never be rewound.
            self._save(notes=UndoNotes())
        trouble = ""
        old = {name: self._swap.old[name] for name in self._swap.were_up}
        try:
            self._start({name: container for name, container in old.items() if self.engine.inspect(container)})
        except BrainError as error:
            # It may have been broken before, and that must not block the run that fixes it.
            trouble = f"The old container does not work either. {error}"
        self._finish()
        self.stack.session.journal.add(self.stack.system, "undone")
        return trouble

    def _save(self, **changes: Any) -> None:
        self.stack.record.swap = replace(self._swap, **changes)
        self.stack.session.save()

    def _finish(self) -> None:
        self.stack.record.swap = StackSwap()
        self.stack.session.save()
        self.stack.observe()
