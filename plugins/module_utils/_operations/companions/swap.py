"""Replace several containers of a stack as one step, which succeeds or is undone, also after a kill.

The record holds `swap`: the phase, each service's old and new container, and what the system needs to rewind its data.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

from ..._base.errors import BrainError
from ..._deploy.containers import last_log_lines
from ..._deploy.gate import Gate
from ..._deploy.probe import NoAnswer
from ..._docker.spec import RESTART_POLICY, Container
from .service import Service
from .stack import Stack

# Not the engine's `.next`, which it would clear away as a brain's leftover.
CANDIDATE = ".new"
BEGUN, STARTED, PASSED, UNDOING = "begun", "started", "passed", "undoing"
# Seconds for services that are slow to start, where the host's ready_timeout is less.
_PATIENCE = {"postgres": 120, "neo4j": 180, "keeper": 600}
Notes = dict[str, Any]


class Owner(Protocol):
    def problem(self, service: str, container: Container) -> str | None:
        """Why a running container is not ready. Raises `NoAnswer` likewise, and `NotReady` if waiting cannot help."""

    def rewind(self, notes: Notes) -> None:
        """Put the data back as it was, with no container of the swap running. It may be called again."""

    def settle(self, notes: Notes) -> None:
        """Tidy up what was kept for a rewind that is no longer needed. It may be called again."""


class _Gate(Gate):
    def __init__(self, stack: Stack, owner: Owner, service: str, container: str) -> None:
        host = stack.session.host
        patient = replace(host, ready_timeout=max(host.ready_timeout, _PATIENCE.get(service, 0)))
        super().__init__(stack.engine, patient, service, container)
        self._owner = owner

    def _problem(self) -> str | None:
        try:
            return self._owner.problem(self._name, self._started)
        except NoAnswer as silence:
            return str(silence)


class Swapper:
    def __init__(self, stack: Stack, owner: Owner) -> None:
        self.stack, self.engine, self.owner = stack, stack.engine, owner
        self._swap: dict[str, Any] = stack.record.swap

    def causes(self, service: Service) -> list[str]:
        stack = self.stack
        if (live := stack.live.get(service.name)) is None:
            return ["new"]
        causes = service.differences(stack.spec(service), stack.image(service.image), live, stack.image(live.image_id))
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
        between: Callable[[], None] | None = None,
    ) -> None:
        """Converge `services`, which start in their order. `between` runs once the old containers have stopped."""
        stack, changing = self.stack, []
        for service in services:
            forced = [force[service.name]] if force and service.name in force and service.name in stack.live else []
            if causes := self.causes(service) + forced:
                stack.will(f"{'recreate' if service.name in stack.live else 'create'} {service.name}", *causes)
                changing.append(service)
        for name in remove:
            stack.will(f"remove {name}", "no longer wanted; its data stays")
        self.revive([service.name for service in services if service not in changing])
        if not stack.check and (changing or remove):
            self._exchange(changing, remove, between)

    def note(self, **notes: Any) -> None:
        """Call it from `between`, before the step that `rewind` will have to take back."""
        self._save(notes={**self._swap["notes"], **notes})

    def heal(self) -> None:
        """Finish or undo the swap of a run that was cut short."""
        stack = self.stack
        if not (self._swap or any(name.endswith(CANDIDATE) for name in stack.live)):
            return
        if not stack.will("heal", "an earlier run was cut short"):
            return
        if self._swap.get("phase") == STARTED:
            # They may have served for days, so they stay if they work.
            with suppress(BrainError):
                self._start(self._swap["new"])
                self._save(phase=PASSED)
        if self._swap.get("phase") == PASSED:
            self._commit()
        elif self._swap and (trouble := self._undo()):
            stack.report.warnings.append(f"{stack.system}: {trouble}")
        for name, stray in stack.live.items():
            if name.endswith(CANDIDATE) and not stray.has_run:
                self.engine.remove(stray.id)
        stack.observe()

    def revive(self, names: Sequence[str]) -> None:
        """Start those of these containers that have stopped."""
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

    def _exchange(self, services: Sequence[Service], remove: Sequence[str], between: Callable[[], None] | None) -> None:
        stack, prefix = self.stack, self.stack.session.host.prefix
        new = {}
        for service in services:
            name = stack.container_name(service.name)
            request = service.create_request(stack.spec(service), prefix, name.removeprefix(prefix))
            # Until its turn has come, no reboot may start it.
            request["HostConfig"]["RestartPolicy"] = {"Name": "no"}
            new[service.name] = self.engine.create(name + CANDIDATE, request)
        old = {name: stack.live[name].id for name in (*remove, *new) if name in stack.live}
        were_up = [name for name in old if stack.live[name].status not in ("exited", "created")]
        self._save(phase=BEGUN, old=old, new=new, were_up=were_up, notes={})
        try:
            for name, container in reversed(old.items()):
                self._stop(name, container)
            if between:
                between()
            if stack.session.interrupted.is_set():
                raise BrainError("interrupted")
            self._save(phase=STARTED)
            self._start(new)
        except (BrainError, OSError) as error:
            try:
                trouble = self._undo()
            except (BrainError, OSError) as worse:
                raise BrainError(f"{error}\nIT IS DOWN, and the next run goes on undoing: {worse}") from error
            raise BrainError(f"{error}\nThe change was undone. {trouble}".rstrip()) from error
        self._save(phase=PASSED)
        self._commit()

    def _stop(self, name: str, container: str) -> None:
        if self.engine.inspect(container):
            self.engine.set_restart_policy(container, "no")
            if self.engine.stop(container, self.stack.session.host.stop_timeout):
                self.stack.report.warnings.append(
                    f"{self.stack.system}: {name} had to be killed; raise brain_stop_timeout"
                )

    def _start(self, containers: Mapping[str, str]) -> None:
        gates, name = {}, ""
        try:
            for name, container in containers.items():
                self.engine.set_restart_policy(container, RESTART_POLICY)
                self.engine.start(container)
                gates[name] = _Gate(self.stack, self.owner, name, container)
                gates[name].wait()
            for name in gates:
                gates[name].settle()
        except BrainError as error:
            log = (f"  | {line}" for line in last_log_lines(self.stack.session, containers[name]))
            raise BrainError("\n".join([f"{name}: {error}", *log])) from error

    def _commit(self) -> None:
        for container in self._swap["old"].values():
            self.engine.remove(container)
        for service, container in self._swap["new"].items():
            found, name = self.engine.inspect(container), self.stack.container_name(service)
            if found and found.name != name:
                self.engine.rename(container, name)
        try:
            self.owner.settle(self._swap["notes"])
        except (BrainError, OSError) as error:
            self.stack.report.warnings.append(f"{self.stack.system}: could not tidy up: {error}")
        self._finish()

    def _undo(self) -> str:
        """Returns what is wrong with the old containers, if anything."""
        with suppress(BrainError):  # A full disk must not keep the old containers down.
            self._save(phase=UNDOING)
        for name, container in reversed(self._swap["new"].items()):
            self._stop(name, container)
            self.engine.remove(container)
        if self._swap["notes"]:
            self.owner.rewind(self._swap["notes"])
            # What the old containers write from here on must never be rewound.
            self._save(notes={})
        trouble = ""
        back = {name: self._swap["old"][name] for name in self._swap["were_up"]}
        try:
            self._start({name: container for name, container in back.items() if self.engine.inspect(container)})
        except BrainError as error:
            # It may have been broken before, and then the run that brings the cure must not be held up by it.
            trouble = f"The old container does not work either. {error}"
        self._finish()
        self.stack.session.journal.add(self.stack.system, "undone")
        return trouble

    def _save(self, **changes: Any) -> None:
        self._swap = {**self._swap, **changes}
        self.stack.record.swap = self._swap
        self.stack.session.save()

    def _finish(self) -> None:
        self._swap = self.stack.record.swap = {}
        self.stack.session.save()
        self.stack.observe()
