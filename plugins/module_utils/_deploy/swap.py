"""Replace one container so that the change either succeeds or is undone, whenever the run is cut short."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from .._base.clock import now, unique_stamp
from .._base.errors import BrainError
from .._docker.spec import Container
from .._plan.data_directories import data_directory_of
from .._plan.model import ContainerStep, Plan
from .._session.report import DONE, DOWN, FAILED, UNDONE, Outcome
from .._session.session import Session
from .._settings.contract import MEMORY
from .._state.records import EarlierImage
from .._state.swaps import SwapRecord
from . import probe
from .candidates import Candidates
from .containers import give_name, start_alone, stop_for_good
from .gate import Gate
from .snapshots import EMPTY, NEWER, SNAPSHOT, DataDirectory

STOPPING, STARTING, COMMITTING, UNDOING = "stopping", "starting", "committing", "undoing"
WAS_UP = ("running", "paused", "restarting")
_START_ATTEMPTS = 3


class Swap:
    """In order: `prepare`, `launch`, then `commit` or `undo`. It can be undone for as long as it is not committed."""

    def __init__(self, session: Session, swap_record: SwapRecord, outcome: Outcome | None = None) -> None:
        self.session, self.engine, self.swap_record = session, session.engine, swap_record
        self.name, self.new, self.old = swap_record.name, swap_record.new, swap_record.old
        self.outcome = outcome or Outcome()
        self.must_attach: dict[str, list[str]] = {}

    @classmethod
    def prepare(
        cls, session: Session, plan: Plan, step: ContainerStep, candidates: Candidates, outcome: Outcome
    ) -> Swap:
        """Do everything that can be done, and can fail, while the old container still serves."""
        if not (step.desired and step.record and (source := data_directory_of(plan, step))):
            raise ValueError(f"the step for {step.name} is no swap")
        directory, live, seed = Path(source).resolve(), step.live, plan.request.seeds.get(step.name, "")
        rewind = SNAPSHOT if seed or step.new_image else ""
        if not (seed or live or plan.observed.disk.has_entries(directory)):
            rewind = EMPTY
        swap_record = SwapRecord(
            name=step.name,
            phase=STOPPING,
            new=candidates.take(step),
            old=live.id if live else None,
            old_status=live.status if live else "",
            old_restart_policy=live.restart_policy if live else "",
            old_started_at=live.started_at if live else "",
            store=str(directory),
            stamp=unique_stamp(),
            record=step.record,
            why=", ".join(step.causes),
            rewind=rewind,
            moves=step.moves,
            seed=seed,
            revive_old=not session.request.emergency,
        )
        swap = cls(session, swap_record, outcome)
        if rewind == SNAPSHOT:
            swap._prepare_snapshot(plan, step)
        if live and live.status == "running" and step.name != MEMORY:
            servers = step.desired.servers
            extra = step.desired.spec.env.get("EXTRA_MCP_SERVERS", "").split(session.host.contract.servers_separator)
            with suppress(probe.NoAnswer):
                # The brain picks its own names for extra servers, so any of their URLs may be the one.
                for server in probe.readiness(live.spec).attached:
                    swap.must_attach[server] = [servers[server]] if server in servers else list(filter(None, extra))
        return swap

    def _prepare_snapshot(self, plan: Plan, step: ContainerStep) -> None:
        try:
            self.data.require_room(self.session.host.parallel)
        except BrainError:
            self.engine.remove(self.new)
            raise
        before, record = plan.record_of(step.name), self.swap_record.record
        entry = EarlierImage(
            image=before.image or (step.live.spec.image if step.live else ""),
            image_id=step.live.image_id if step.live else before.image_id,
            snapshot=str(self.data.snapshot),
            replaced=now(),
        )
        self.swap_record.record = replace(record, history=[*record.history, entry])

    @cached_property
    def data(self) -> DataDirectory:
        # The old image is known to run, but the containerd image store may have dropped it from under its container.
        old, record = self.old_container(), self.swap_record
        image = old.image_id if old and self.engine.image(old.image_id) else record.record.image_id
        return DataDirectory(self.session, Path(record.store), record.stamp, image)

    def old_container(self) -> Container | None:
        return self.engine.inspect(self.old) if self.old else None

    def enter(self, phase: str) -> None:
        self.swap_record.phase = phase
        self.session.save_swap(self.swap_record)

    def _progress(self, message: str) -> None:
        self.session.request.progress(self.name, message)

    def launch(self) -> Gate:
        """Stop the old container, start the new one, and wait until it answers."""
        record = self.swap_record
        if self.old or record.moves or record.rewind == SNAPSHOT:
            self.enter(STOPPING)
        self.stop_old()
        if record.rewind == SNAPSHOT:
            self._progress("taking a snapshot")
            self.data.take_snapshot()
        if record.seed:
            self.data.stage(Path(record.seed))
            self.data.replace_contents(self.data.staging, self.data.beside(NEWER))
        self._move_folders(record.moves)
        self.enter(STARTING)
        return self.start_new()

    def _move_folders(self, moves: list[list[str]]) -> None:
        """Move each [source, destination] that has not moved yet. Only root can give root's folders another parent."""
        for source, destination in moves:
            if Path(source).exists() and not Path(destination).exists():
                shared = self.session.layout.shared
                self.session.helpers.run(self.data.image, shared, "mv", "-T", "-n", "--", source, destination)

    def stop_old(self) -> None:
        if self.old:
            self._progress("stopping")
            if stop_for_good(self.session, self.old, self._stop_timeout):
                self._note_kill()

    def start_new(self) -> Gate:
        self._progress("starting")
        start_alone(self.session, self.new, self.swap_record.store)
        gate = Gate(self.engine, self.session.host, self.name, self.new, self.must_attach)
        gate.wait()
        return gate

    @cached_property
    def _stop_timeout(self) -> int:
        new = self.engine.inspect(self.new)
        return (new and new.spec.stop_timeout) or self.session.host.stop_timeout

    def _stop(self, container: str) -> None:
        if self.engine.stop(container, self._stop_timeout) and container == self.old:
            self._note_kill()

    def _note_kill(self) -> None:
        self.outcome.killed = True
        self.session.journal.add(self.name, "killed", "it did not stop within its stop timeout")

    def commit(self) -> None:
        """Remove the old container. Once this has begun there is no undo, and the next run finishes a failed commit."""
        session, record = self.session, self.swap_record.record
        self.enter(COMMITTING)
        if self.old:
            self.engine.remove(self.old)
        give_name(session, self.new, session.layout.container(self.name))
        session.save_record(self.name, record)
        session.journal.add(self.name, "recreated" if self.old else "created", self.swap_record.why)
        session.clear_swap(self.name)
        self.outcome.result = DONE
        self._progress("ready")

    def undo(self, reason: str) -> None:
        """Bring back the old container and its data. If that fails, the swap record stays for the next run."""
        outcome = self.outcome
        outcome.error = reason
        self._progress(f"undoing: {reason}")
        try:
            self.put_back()
            self.revive()
        except (BrainError, OSError) as error:
            outcome.result, outcome.error = DOWN, f"{reason}; then the undo failed: {error}"
        else:
            outcome.result = FAILED
            if self.old:
                outcome.result = UNDONE if self.swap_record.revive_old else DOWN
            self.session.clear_swap(self.name)
        with suppress(OSError):
            self.session.journal.add(self.name, outcome.result, outcome.error)

    def put_back(self) -> None:
        """Remove the new container, and return the data directory to what it was."""
        record = self.swap_record
        # On a full disk the record cannot change. The next run can still tell, since the new container is gone.
        with suppress(BrainError):
            self.enter(UNDOING)
        new = self.engine.inspect(self.new)
        self._stop(self.new)
        self.engine.remove(self.new)
        # Someone may have started the old container by hand since, and then its data must stay.
        old = self.old_container()
        if not (old and (old.is_up or (self._was_restarted(old) and new and not new.has_run))):
            self._move_folders([[destination, source] for source, destination in record.moves])
            self.outcome.set_aside = str((self.data.empty() if record.rewind == EMPTY else self.data.rewind()) or "")
        with suppress(BrainError):  # The next run removes it.
            self.data.discard(self.data.staging)

    def _was_restarted(self, old: Container) -> bool:
        return self.swap_record.old_started_at not in ("", old.started_at)

    def revive(self) -> None:
        """Return the old container to the state that it had before the swap."""
        record = self.swap_record
        if (old := self.old_container()) is None:
            return
        if not record.revive_old:
            self._stop(old.id)
            self.engine.remove(old.id)
            return
        if old.is_up and old.restart_policy == record.old_restart_policy:
            return  # It was never touched, or is back already.
        if not self._was_restarted(old):
            # The engine carries on with a stop whose client died, and a start in the meantime does nothing.
            self._stop(old.id)
        if record.old_status in WAS_UP:
            self._start_old(old.id)
        self.engine.set_restart_policy(old.id, record.old_restart_policy)
        if record.old_status == "running":
            Gate(self.engine, self.session.host, self.name, old.id).wait(any_identity=True)

    def _start_old(self, old: str) -> None:
        for _ in range(_START_ATTEMPTS - 1):
            with suppress(BrainError):
                start_alone(self.session, old, self.swap_record.store)
                return
            time.sleep(1)
        start_alone(self.session, old, self.swap_record.store)
