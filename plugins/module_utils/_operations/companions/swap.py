"""Replace several containers of a companion system as one step, which succeeds or is undone, even after a kill."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

from ..._base.errors import BrainError
from ..._deploy.containers import give_name, is_same_start, last_log_lines, start_alone, stop_for_good
from ..._deploy.gate import Gate
from ..._deploy.probe import NoAnswer
from ..._docker.engine import EngineError
from ..._docker.spec import RESTART_POLICY, Container
from ..._plan.drift import causes_of, compare, image_difference
from ..._plan.model import Difference
from ..._state.companions import BEGUN, PASSED, STARTED, UNDOING, StackSwap, UndoNotes
from .service import DATABASES, Service
from .stack import CANDIDATE, Stack

# The least ready timeout, in seconds, of the services that are slow to start.
_READY_TIMEOUTS = {"postgres": 120, "neo4j": 180, "keeper": 600}


class System(Protocol):
    """What a swap needs from the companion system whose containers it replaces."""

    def problem(self, service: str, container: Container) -> str | None:
        """Why a running container is not ready. It may raise `NoAnswer`, or `NotReady` if waiting cannot help."""

    def undo(self, notes: UndoNotes, *, may_rewind: bool) -> None:
        """Make the data fit for the old containers again, keeping every row that they can read. Safe to repeat.

        Without `may_rewind`, someone has run an old container on the present data, which therefore stays in use.
        """

    def undo_loses_rows(self, notes: UndoNotes) -> bool:
        """Whether `undo` would set aside something that the new containers stored."""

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
    def __init__(self, stack: Stack, system: System, *, refresh: bool = False) -> None:
        """With `refresh`, stale containers are recreated too."""
        self.stack, self.engine, self.system, self._refresh = stack, stack.engine, system, refresh
        # The services that are recreated if their tag has moved to another image.
        self.follows_tag: set[str] = set()

    @property
    def _swap(self) -> StackSwap:
        return self.stack.record.swap

    @property
    def was_interrupted(self) -> bool:
        return bool(self._swap.phase) or any(name.endswith(CANDIDATE) for name in self.stack.live)

    def differences(self, service: Service) -> list[Difference]:
        """How the service's container differs from the desired one. Those that nobody asked for only make it stale."""
        stack, live = self.stack, self.stack.live[service.name]
        found = compare(stack.spec(service), live, stack.image(live.image_id))
        found = [replace(each, asked=False) if each.aspect in service.default_aspects else each for each in found]
        if not stack.runs(live, service.image):
            asked = live.spec.image != service.image or service.name in self.follows_tag
            found.insert(0, replace(image_difference(live.spec.image, service.image), asked=asked))
        # A running container goes on seeing the directory that was removed.
        if any(Path(each.source) in stack.created for each in service.data):
            found.append(Difference("data", "its data directory is new"))
        return found

    def causes(self, service: Service) -> list[str]:
        """Why the service needs a new container, if it does."""
        if (live := self.stack.live.get(service.name)) is None:
            return ["new"]
        found = self.differences(service)
        return causes_of(found) if self._refresh or not live.is_up or any(each.asked for each in found) else []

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
            elif stale := causes_of(self.differences(service)):
                how = f"To recreate it, add -e {stack.system}_refresh=true"
                stack.report.notes.append(f"{service.name} is stale: {', '.join(stale)}. {how}.")
        for name in remove:
            stack.will(f"remove {name}", "no longer wanted; its data stays")
        self.start_stopped([service.name for service in services if service not in changing])
        if not stack.check and (changing or remove):
            self._replace(changing, remove, while_stopped)

    def note(self, **notes: Any) -> None:
        """Save fields of `UndoNotes`. Call it from `while_stopped`, before the step that an undo has to reverse."""
        self._save(notes=replace(self._swap.notes, **notes))

    def recover(self, databases: Sequence[Service]) -> None:
        """Finish or undo the swap of a run that was interrupted, and report which. Both may need the `databases`."""
        stack = self.stack
        if stack.check:
            stack.report.add_change("recover", "a deploy was interrupted")
            return
        stack.session.begin_changes()
        self._replace_removed(databases)
        # A server whose database is stopped is not ready, through no fault of its own.
        outside_swap = stack.live.keys() - {*self._swap.old, *self._swap.new}
        with suppress(BrainError):
            self.start_stopped([each.name for each in databases if each.name in outside_swap])
        if self._swap.phase == STARTED and not self._old_has_run() and self._new_containers_work():
            self._save(phase=PASSED)
        finishes = self._swap.phase == PASSED
        stack.will("recover", f"an interrupted deploy was {'finished' if finishes else 'undone'}")
        if finishes:
            self._commit()
        elif self._swap.phase and (trouble := self._undo()):
            stack.report.warnings.append(f"{stack.system}: {trouble}")
        for name, stray in stack.live.items():
            if name.endswith(CANDIDATE) and not stray.is_up:
                self.engine.remove(stray.id)
        stack.observe()

    def _replace_removed(self, databases: Sequence[Service]) -> None:
        """Recreate each database container that someone removed, without changing the interrupted swap's record."""
        stack = self.stack
        accounted_for = {*stack.live, *self._swap.old, *self._swap.new}
        for service in databases:
            mounts = stack.spec(service).mounts
            if service.name not in accounted_for and all(Path(each.source).exists() for each in mounts):
                stack.will(f"create {service.name}", "its container was removed")
                stack.pull([service])
                stack.create_directories_and_network([service])
                self._start({service.name: self._create(service, stack.container_name(service.name))})
                stack.observe()

    def _old_has_run(self) -> bool:
        """Whether someone has started an old container since the swap stopped it."""
        started = self._swap.old_started_at
        found = {name: old for name, container in self._swap.old.items() if (old := self.engine.inspect(container))}
        return any(old.is_up or started.get(name, old.started_at) != old.started_at for name, old in found.items())

    def _new_containers_work(self) -> bool:
        """They may have served for days. Raises `BrainError` if they may only be slow, and an undo would cost rows."""
        before = [found for container in self._swap.new.values() if (found := self.engine.inspect(container))]
        try:
            self._start(self._swap.new)
        except BrainError as error:
            if isinstance(error.__cause__, EngineError) and error.__cause__.status is None:
                raise  # An engine that does not answer says nothing about the containers.
            still_up = [each.name for each in before if is_same_start(each, self.engine.inspect(each.id))]
            if len(still_up) == len(self._swap.new) and self.system.undo_loses_rows(self._swap.notes):
                names = " ".join(still_up)
                raise BrainError(
                    f"an interrupted deploy's new containers run but are not ready, and an undo would set aside what "
                    f"they stored. Run again when they are ready. To go back instead, first "
                    f"`docker stop {names} && docker rm {names}`.\n{error}"
                ) from error
            return False
        return True

    def start_stopped(self, names: Sequence[str]) -> None:
        """Start those of these services whose containers have stopped."""
        stack, stopped = self.stack, {}
        for name in names:
            if (live := stack.live.get(name)) is None:
                raise BrainError(f"{name} has no container; run site with its data in place, and with state: present")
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
        stack = self.stack
        new = {each.name: self._create(each, stack.container_name(each.name) + CANDIDATE) for each in services}
        old = {name: stack.live[name].id for name in (*remove, *new) if name in stack.live}
        were_up = [name for name in old if stack.live[name].status not in ("exited", "created")]
        self._save(phase=BEGUN, old=old, new=new, were_up=were_up)
        try:
            for name, container in reversed(old.items()):
                self._stop(name, container)
            stopped = {name: found for name in old if (found := self.engine.inspect(old[name]))}
            self._save(old_started_at={name: found.started_at for name, found in stopped.items()})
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

    def _create(self, service: Service, name: str) -> str:
        stack, prefix = self.stack, self.stack.session.host.prefix
        request = stack.spec(service).create_request(prefix, stack.container_name(service.name).removeprefix(prefix))
        # A reboot must not start it beside the old one.
        request["HostConfig"]["RestartPolicy"] = {"Name": "no"}
        return self.engine.create(name, request)

    def _stop(self, name: str, container: str) -> None:
        stack = self.stack
        if stop_for_good(stack.session, container, stack.session.host.stop_timeout):
            stack.report.warnings.append(f"{stack.system}: {name} had to be killed; raise brain_stop_timeout")

    def _start(self, containers: Mapping[str, str]) -> None:
        gates, name = {}, ""
        try:
            for name, container in containers.items():
                exclusive = [self.stack.directory / name] if name in DATABASES else []
                start_alone(self.stack.session, container, *exclusive)
                self.engine.set_restart_policy(container, RESTART_POLICY)
                gates[name] = _ServiceGate(self.stack, self.system, name, container)
                gates[name].wait()
            for name in gates:
                gates[name].settle()
        except BrainError as error:
            log = (f"  | {line}" for line in last_log_lines(self.stack.session, containers[name]))
            raise BrainError("\n".join([f"{name}: {error}", *log])) from error

    def _commit(self) -> None:
        for name, container in self._swap.old.items():
            self._stop(name, container)  # Someone may have started it since an interrupted run.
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
            self.system.undo(self._swap.notes, may_rewind=not self._old_has_run())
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
