"""Replace one container so that the change either succeeds or is undone, whenever the run is cut short."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from .._base.clock import now, unique_stamp
from .._base.errors import BrainError
from .._docker.fleet import CANDIDATE
from .._docker.spec import Container
from .._plan.data_directories import data_directory_of
from .._plan.model import ContainerStep, Plan
from .._session.report import DONE, DOWN, FAILED, UNDONE, Outcome
from .._session.session import Session
from .._settings.contract import MEMORY
from .._state.records import EarlierImage, InstanceRecord
from .._state.swaps import SwapRecord
from . import probe, snapshots
from .candidates import Candidates
from .containers import start_alone
from .gate import Gate

STOPPING, STARTING, COMMITTING, UNDOING = "stopping", "starting", "committing", "undoing"
WAS_UP = ("running", "paused", "restarting")
_REVIVAL_ATTEMPTS = 3


class Swap:
    def __init__(self, session: Session, swap_record: SwapRecord, outcome: Outcome | None = None) -> None:
        self.session, self.engine, self.swap_record = session, session.engine, swap_record
        self.outcome = outcome or Outcome()
        self.must_attach: dict[str, list[str]] = {}

    @classmethod
    def prepare(
        cls, session: Session, plan: Plan, step: ContainerStep, candidates: Candidates, outcome: Outcome
    ) -> Swap:
        """Do all that can be done, and fail, while the old container still serves."""
        if not (step.desired and step.record and (source := data_directory_of(plan, step))):
            raise ValueError(f"the step for {step.name} is no swap")
        store, live, host = Path(source).resolve(), step.live, session.host
        seed = plan.request.seeds.get(step.name, "")
        if not (seed or live or plan.observed.disk.has_entries(store)):
            rewind = snapshots.EMPTY
        else:
            rewind = snapshots.SNAPSHOT if seed or step.new_image else ""
        if rewind == snapshots.SNAPSHOT:
            snapshots.require_room(session.helpers, _image_for_helper(session, live, step.record), store, host.parallel)
        swap_record = SwapRecord(
            name=step.name,
            phase=STOPPING,
            new=candidates.take(step),
            old=live.id if live else None,
            old_status=live.status if live else "",
            old_restart_policy=live.restart_policy if live else "",
            old_started_at=live.started_at if live else "",
            store=str(store),
            stamp=unique_stamp(),
            record=step.record,
            why=", ".join(step.causes),
            rewind=rewind,
            moves=step.moves,
            seed=seed,
            revive_old=not session.request.emergency,
        )
        swap = cls(session, swap_record, outcome)
        swap._remember_old_image(plan, step)
        if live and live.status == "running" and step.name != MEMORY:
            extra = step.desired.spec.env.get("EXTRA_MCP_SERVERS", "").split(host.contract.servers_separator)
            with suppress(probe.NoAnswer):
                # The brain picks its own names for extra servers, so any of their URLs may be the one.
                for server in probe.readiness(live.spec).attached:
                    swap.must_attach[server] = (
                        [step.desired.servers[server]] if server in step.desired.servers else list(filter(None, extra))
                    )
        return swap

    def _remember_old_image(self, plan: Plan, step: ContainerStep) -> None:
        before = plan.record_of(step.name)
        old_id = step.live.image_id if step.live else before.image_id
        if self.swap_record.rewind == snapshots.SNAPSHOT:
            entry = EarlierImage(
                image=before.image or (step.live.spec.image if step.live else ""),
                image_id=old_id,
                snapshot=str(self.swap_record.beside_data(snapshots.SNAPSHOT)),
                replaced=now(),
            )
            self.swap_record.record = replace(
                self.swap_record.record, history=[*self.swap_record.record.history, entry]
            )

    @property
    def _helper_image(self) -> str:
        old = self.engine.inspect(self.swap_record.old) if self.swap_record.old else None
        return _image_for_helper(self.session, old, self.swap_record.record)

    def enter(self, phase: str) -> None:
        self.swap_record.phase = phase
        self.session.save_swap(self.swap_record)

    def _say(self, message: str) -> None:
        self.session.request.progress(self.swap_record.name, message)

    def launch(self) -> Gate:
        """Stop the old container, and start the new one and wait until it answers."""
        swap_record = self.swap_record
        if swap_record.old or swap_record.moves or swap_record.rewind == snapshots.SNAPSHOT:
            self.enter(STOPPING)
        self.stop_old()
        if swap_record.rewind == snapshots.SNAPSHOT:
            self._say("taking a snapshot")
            snapshots.take_snapshot(self.session.helpers, self._helper_image, swap_record)
        if swap_record.seed:
            snapshots.restore_snapshot(self.session.helpers, self._helper_image, swap_record)
        if swap_record.moves:
            snapshots.move_folders(
                self.session.helpers, self._helper_image, self.session.layout.shared, swap_record.moves
            )
        self.enter(STARTING)
        return self.start_new()

    def stop_old(self) -> None:
        if self.swap_record.old:
            self._say("stopping")
            # Or a reboot could start it beside the new one, or between two renames of its store.
            self.engine.set_restart_policy(self.swap_record.old, "no")
            self._stop(self.swap_record.old)

    def start_new(self) -> Gate:
        self._say("starting")
        start_alone(self.session, self.swap_record.new, self.swap_record.store)
        gate = Gate(self.engine, self.session.host, self.swap_record.name, self.swap_record.new, self.must_attach)
        gate.wait()
        return gate

    def _stop(self, container: str) -> None:
        new = self.engine.inspect(self.swap_record.new)
        timeout = (new and new.spec.stop_timeout) or self.session.host.stop_timeout
        if self.engine.stop(container, timeout) and container == self.swap_record.old:
            self.outcome.killed = True
            self.session.journal.add(self.swap_record.name, "killed", "it did not stop within its stop timeout")

    def commit(self) -> None:
        """Past the first line there is no way back, so a failure here is finished by the next run."""
        swap_record, session = self.swap_record, self.session
        self.enter(COMMITTING)
        if swap_record.old:
            self.engine.remove(swap_record.old)
        if (new := self.engine.inspect(swap_record.new)) and new.name.endswith(CANDIDATE):
            self.engine.rename(swap_record.new, new.name.removesuffix(CANDIDATE))
        session.save_record(
            swap_record.name, replace(swap_record.record, image_id=new.image_id if new else swap_record.record.image_id)
        )
        session.journal.add(swap_record.name, "recreated" if swap_record.old else "created", swap_record.why)
        session.clear_swap(swap_record.name)
        self.outcome.result = DONE
        self._say("ready")

    def undo(self, reason: str) -> None:
        """Bring back the old container with its old store. If that fails, the intent stays for the next run."""
        swap_record, outcome = self.swap_record, self.outcome
        outcome.error = reason
        self._say(f"undoing: {reason}")
        try:
            self.put_back()
            self.revive()
        except (BrainError, OSError) as error:
            outcome.result, outcome.error = DOWN, f"{reason}; then the undo failed: {error}"
        else:
            outcome.result = (UNDONE if swap_record.revive_old else DOWN) if swap_record.old else FAILED
            self.session.clear_swap(swap_record.name)
        with suppress(OSError):
            self.session.journal.add(swap_record.name, outcome.result, outcome.error)

    def put_back(self) -> None:
        swap_record, helpers = self.swap_record, self.session.helpers
        # On a full disk the record cannot change. The candidate's removal says as much to the next run.
        with suppress(BrainError):
            self.enter(UNDOING)
        new = self.engine.inspect(swap_record.new)
        self._stop(swap_record.new)
        self.engine.remove(swap_record.new)
        # Someone may have started the old one by hand since, and then the store is its own again.
        old = self.engine.inspect(swap_record.old) if swap_record.old else None
        in_use = old is not None and (old.is_up or (self._was_restarted(old) and new is not None and not new.has_run))
        if swap_record.moves and not in_use:
            back = [[destination, source] for source, destination in swap_record.moves]
            snapshots.move_folders(helpers, self._helper_image, self.session.layout.shared, back)
        if not in_use:
            self.outcome.set_aside = str(snapshots.rewind(swap_record, self.session.layout.account) or "")
        with suppress(BrainError):  # The next run looks for it.
            snapshots.discard(helpers, self._helper_image, swap_record.beside_data("partial"))

    def _was_restarted(self, old: Container) -> bool:
        return self.swap_record.old_started_at not in ("", old.started_at)

    def revive(self) -> None:
        swap_record = self.swap_record
        if not swap_record.old or (old := self.engine.inspect(swap_record.old)) is None:
            return
        if not swap_record.revive_old:
            self._stop(swap_record.old)
            self.engine.remove(swap_record.old)
            return
        if old.is_up and old.restart_policy == swap_record.old_restart_policy:
            return  # It was never touched, or is back already.
        if not self._was_restarted(old):
            # The engine carries on with a stop whose client died, and a start in the meantime does nothing.
            self._stop(swap_record.old)
        if swap_record.old_status in WAS_UP:
            self._start_old(swap_record.old)
        self.engine.set_restart_policy(swap_record.old, swap_record.old_restart_policy)
        if swap_record.old_status == "running":
            Gate(self.engine, self.session.host, swap_record.name, swap_record.old).wait(any_identity=True)

    def _start_old(self, old: str) -> None:
        for attempts_left in reversed(range(_REVIVAL_ATTEMPTS)):
            try:
                return start_alone(self.session, old, self.swap_record.store)
            except BrainError:
                if not attempts_left:
                    raise
                time.sleep(1)
        return None


def _image_for_helper(session: Session, old: Container | None, new: InstanceRecord) -> str:
    """The old image is known to run, but the containerd store may have dropped it from under its container."""
    return old.image_id if old and session.engine.image(old.image_id) else new.image_id
