"""Replace one container so that the change either succeeds or is undone, whenever the run is cut short."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from .._base.clock import now, unique_stamp
from .._base.errors import BrainError
from .._docker.helper import Standby
from .._docker.spec import Container
from .._plan.data_directories import data_directory_of
from .._plan.model import ContainerStep, Plan
from .._session.report import DONE, DOWN, FAILED, UNDONE, Outcome
from .._session.session import Session
from .._settings.contract import MEMORY
from .._state.records import EarlierImage
from .._state.swaps import COMMITTING, EMPTY, SNAPSHOT, STARTING, SwapRecord
from .._state.swaps import STOPPING as STOPPING
from .candidates import Candidates
from .containers import give_name, start_alone, stop_and_note_kill
from .gate import Gate
from .snapshots import NEWER, DataDirectory, helper_image
from .undo import Undo


class Swap:
    """First `prepare`. Then `abandon`, or `launch` and, however much later, `commit` or `undo`."""

    def __init__(self, session: Session, swap_record: SwapRecord, outcome: Outcome | None = None) -> None:
        self.session, self.engine, self.swap_record = session, session.engine, swap_record
        self.name, self.new, self.old = swap_record.name, swap_record.new, swap_record.old
        self.outcome = outcome or Outcome()
        self.must_attach: dict[str, list[str]] = {}
        self._copier: Standby | None = None
        self._was_ready = False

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
        return swap

    def _prepare_snapshot(self, plan: Plan, step: ContainerStep) -> None:
        try:
            self._progress("copying its data")
            self._copier = self.data.copy_ahead(self.session.host.parallel)
        except (BrainError, OSError):
            self.abandon()
            raise
        before, record = plan.record_of(step.name), self.swap_record.record
        entry = EarlierImage(
            image=before.image or (step.live.spec.image if step.live else ""),
            image_id=step.live.image_id if step.live else before.image_id,
            snapshot=str(self.data.snapshot),
            replaced=now(),
            run=self.session.request.run,
        )
        self.swap_record.record = replace(record, history=[*record.history, entry])

    def abandon(self) -> None:
        """Drop a swap that was prepared and never launched."""
        self._end_copier()
        self.engine.remove(self.new)
        with suppress(BrainError):  # The next run removes it.
            self.data.discard(self.data.staging)

    def _end_copier(self) -> None:
        if self._copier:
            self._copier.close()

    @cached_property
    def data(self) -> DataDirectory:
        # The old image is known to run, but the containerd image store may have dropped it from under its container.
        old, record = self.old_container(), self.swap_record
        # Memory's image is not known to have Python, so a brain's comes first.
        images = () if self.name == MEMORY else (old.image_id if old else "", record.record.image_id)
        image = helper_image(self.session, *images) or record.record.image_id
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
            self.data.take_snapshot(self._copier)
            self._end_copier()
        if record.seed:
            self.data.stage(Path(record.seed))
            self.data.replace_contents(self.data.staging, self.data.beside(NEWER))
        if record.moves:
            self.data.move_folders(record.moves)
        self.enter(STARTING)
        self._progress("starting")
        start_alone(self.session, self.new, record.store)
        gate = Gate(self.engine, self.session.host, self.name, self.new, self.must_attach)
        gate.wait()
        self._was_ready = True
        return gate

    def stop_old(self) -> None:
        if self.old:
            self._progress("stopping")
            stop_and_note_kill(self.session, self.name, self.old, self._stop_timeout, self.outcome)

    @cached_property
    def _stop_timeout(self) -> int:
        new = self.engine.inspect(self.new)
        return (new and new.spec.stop_timeout) or self.session.host.stop_timeout

    def commit(self) -> None:
        """Remove the old container. Once this has begun there is no undo, and the next run finishes a failed commit."""
        session, record = self.session, self.swap_record.record
        self.enter(COMMITTING)
        if self.old:
            self.engine.remove(self.old)
        give_name(session, self.new, session.layout.container(self.name))
        session.save_record(self.name, record)
        session.journal.add(self.name, "recreated" if self.old else "created", self.swap_record.why)
        if self.swap_record.seed:
            self.outcome.set_aside = str(self.swap_record.beside_data(NEWER))
        self.close()
        self.outcome.result = DONE
        self._progress("ready")

    def undo(self, reason: str) -> None:
        """Bring the old container back. If that fails, the swap record stays for the next run."""
        outcome, undo = self.outcome, self.undoing()
        outcome.error = reason
        self._end_copier()
        self._progress(f"undoing: {reason}")
        try:
            if self.swap_record.rewind == EMPTY and self._may_have_served():
                self.swap_record.rewind = ""
            undo.run()
        except (BrainError, OSError) as error:
            is_settled, outcome.result, outcome.error = False, DOWN, f"{reason}; then the undo failed: {error}"
        else:
            is_settled, outcome.result = True, FAILED
            if self.old:
                outcome.result = UNDONE if self.swap_record.revive_old else DOWN
        state = {UNDONE: "Its old container is back, and stale.", DOWN: "IT IS DOWN."}.get(outcome.result, "")
        if undo.still_starting:
            state = "Its old container is still starting; see `brainctl status`."
        outcome.aftermath = f"{state} {undo.describe_data()}".strip()
        with suppress(OSError):
            self.session.journal.add(self.name, outcome.result, f"{outcome.error}. {outcome.aftermath}".strip())
        if is_settled:
            self.close()

    def _may_have_served(self) -> bool:
        """If so, a new brain keeps its data. One that crashed at once may have left a schema that others refuse."""
        new = self.engine.inspect(self.new)
        return self._was_ready or (new is not None and new.is_up and not new.restart_count)

    def close(self) -> None:
        """Drop the swap record. The journal comes first, so that no kill leaves data aside that nothing names."""
        if self.outcome.set_aside:
            with suppress(OSError):
                self.session.journal.add(self.name, "data set aside", self.outcome.set_aside)
        self.session.clear_swap(self.name)

    def undoing(self) -> Undo:
        return Undo(self.swap_record, self.data, self.outcome, self._stop_timeout)
