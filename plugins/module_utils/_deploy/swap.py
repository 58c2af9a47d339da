"""Replace one container so that the change either succeeds or is undone, whenever the run is cut short."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from .._clock import now, unique_stamp
from .._docker.fleet import CANDIDATE
from .._docker.spec import Container
from .._errors import BrainError
from .._plan.model import Plan, Step
from .._plan.stores import other_writers, store_of
from .._settings.contract import MEMORY
from .._state.records import Intent, Record
from . import probe, stores
from .candidates import Candidates
from .gate import Gate
from .outcome import DONE, DOWN, FAILED, UNDONE, Outcome

if TYPE_CHECKING:
    from .._host.session import Session

STOPPING, STARTING, COMMITTING, UNDOING = "stopping", "starting", "committing", "undoing"
WAS_UP = ("running", "paused", "restarting")
LOG_LINES = 25
_REVIVAL_ATTEMPTS = 3


def start_alone(session: Session, container: str, store: str) -> None:
    """Start a container, unless that would give its store a second writer."""
    paths = {store, str(Path(store).resolve())}
    if writers := other_writers(session.engine.listing(only_active=True, volume=sorted(paths)), paths, {container}):
        raise BrainError(f"the running container {writers[0]} mounts {store}; stop it first")
    session.engine.start(container)


def last_log_lines(session: Session, container: str) -> list[str]:
    with suppress(BrainError):
        if (found := session.engine.inspect(container)) and found.has_run:
            # A looping container's latest start may have printed nothing yet.
            return session.engine.logs(found, tail=LOG_LINES, this_start=False)
    return []


class Swap:
    def __init__(self, session: Session, intent: Intent, outcome: Outcome | None = None) -> None:
        self.session, self.engine, self.intent = session, session.engine, intent
        self.outcome = outcome or Outcome()
        self.must_attach: dict[str, list[str]] = {}

    @classmethod
    def prepare(cls, session: Session, plan: Plan, step: Step, candidates: Candidates, outcome: Outcome) -> Swap:
        """Do all that can be done, and fail, while the old container still serves."""
        if not (step.wish and step.record and (source := store_of(plan, step))):
            raise ValueError(f"the step for {step.name} is no swap")
        store, live, host = Path(source).resolve(), step.live, session.host
        seed = plan.request.seeds.get(step.name, "")
        if not (seed or live or plan.observed.disk.has_entries(store)):
            rewind = stores.EMPTY
        else:
            rewind = stores.SNAPSHOT if seed or step.new_image else ""
        if rewind == stores.SNAPSHOT:
            stores.require_room(session.helpers, _image_for_helper(session, live, step.record), store, host.parallel)
        intent = Intent(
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
        swap = cls(session, intent, outcome)
        swap._remember_old_image(plan, step)
        if live and live.status == "running" and step.name != MEMORY:
            extra = step.wish.spec.env.get("EXTRA_MCP_SERVERS", "").split(host.contract.servers_separator)
            with suppress(probe.NoAnswer):
                # The brain picks its own names for extra servers, so any of their URLs may be the one.
                for server in probe.readiness(live.spec).attached:
                    swap.must_attach[server] = (
                        [step.wish.servers[server]] if server in step.wish.servers else list(filter(None, extra))
                    )
        return swap

    def _remember_old_image(self, plan: Plan, step: Step) -> None:
        before = plan.record_of(step.name)
        old_id = step.live.image_id if step.live else before.image_id
        if self.intent.rewind == stores.SNAPSHOT:
            entry = {
                "image": before.image or (step.live.spec.image if step.live else ""),
                "image_id": old_id,
                "snapshot": str(self.intent.beside_store(stores.SNAPSHOT)),
                "replaced": now(),
            }
            self.intent.record = replace(self.intent.record, history=[*self.intent.record.history, entry])

    @property
    def _helper_image(self) -> str:
        old = self.engine.inspect(self.intent.old) if self.intent.old else None
        return _image_for_helper(self.session, old, self.intent.record)

    def enter(self, phase: str) -> None:
        self.intent.phase = phase
        self.session.save_intent(self.intent)

    def _say(self, message: str) -> None:
        self.session.request.progress(self.intent.name, message)

    def launch(self) -> Gate:
        """Stop the old container, and start the new one and wait until it answers."""
        intent = self.intent
        if intent.old or intent.moves or intent.rewind == stores.SNAPSHOT:
            self.enter(STOPPING)
        self.stop_old()
        if intent.rewind == stores.SNAPSHOT:
            self._say("taking a snapshot")
            stores.take_snapshot(self.session.helpers, self._helper_image, intent)
        if intent.seed:
            stores.plant(self.session.helpers, self._helper_image, intent)
        if intent.moves:
            stores.move_folders(self.session.helpers, self._helper_image, self.session.layout.shared, intent.moves)
        self.enter(STARTING)
        return self.start_new()

    def stop_old(self) -> None:
        if self.intent.old:
            self._say("stopping")
            # Or a reboot could start it beside the new one, or between two renames of its store.
            self.engine.set_restart_policy(self.intent.old, "no")
            self._stop(self.intent.old)

    def start_new(self) -> Gate:
        self._say("starting")
        start_alone(self.session, self.intent.new, self.intent.store)
        gate = Gate(self.engine, self.session.host, self.intent.name, self.intent.new, self.must_attach)
        gate.wait()
        return gate

    def _stop(self, container: str) -> None:
        new = self.engine.inspect(self.intent.new)
        timeout = (new and new.spec.stop_timeout) or self.session.host.stop_timeout
        if self.engine.stop(container, timeout) and container == self.intent.old:
            self.outcome.killed = True
            self.session.journal.add(self.intent.name, "killed", "it did not stop within its stop timeout")

    def commit(self) -> None:
        """Past the first line there is no way back, so a failure here is finished by the next run."""
        intent, session = self.intent, self.session
        self.enter(COMMITTING)
        if intent.old:
            self.engine.remove(intent.old)
        if (new := self.engine.inspect(intent.new)) and new.name.endswith(CANDIDATE):
            self.engine.rename(intent.new, new.name.removesuffix(CANDIDATE))
        session.save_record(
            intent.name, replace(intent.record, image_id=new.image_id if new else intent.record.image_id)
        )
        session.journal.add(intent.name, "recreated" if intent.old else "created", intent.why)
        session.clear_intent(intent.name)
        self.outcome.result = DONE
        self._say("ready")

    def undo(self, reason: str) -> None:
        """Bring back the old container with its old store. If that fails, the intent stays for the next run."""
        intent, outcome = self.intent, self.outcome
        outcome.error = reason
        self._say(f"undoing: {reason}")
        try:
            self.put_back()
            self.revive()
        except (BrainError, OSError) as error:
            outcome.result, outcome.error = DOWN, f"{reason}; then the undo failed: {error}"
        else:
            outcome.result = (UNDONE if intent.revive_old else DOWN) if intent.old else FAILED
            self.session.clear_intent(intent.name)
        with suppress(OSError):
            self.session.journal.add(intent.name, outcome.result, outcome.error)

    def put_back(self) -> None:
        intent, helpers = self.intent, self.session.helpers
        # On a full disk the record cannot change. The candidate's removal says as much to the next run.
        with suppress(BrainError):
            self.enter(UNDOING)
        new = self.engine.inspect(intent.new)
        self._stop(intent.new)
        self.engine.remove(intent.new)
        # Someone may have started the old one by hand since, and then the store is its own again.
        old = self.engine.inspect(intent.old) if intent.old else None
        in_use = old is not None and (old.is_up or (self._was_restarted(old) and new is not None and not new.has_run))
        if intent.moves and not in_use:
            back = [[destination, source] for source, destination in intent.moves]
            stores.move_folders(helpers, self._helper_image, self.session.layout.shared, back)
        if not in_use:
            self.outcome.set_aside = str(stores.rewind(intent, self.session.layout.account) or "")
        with suppress(BrainError):  # The next run looks for it.
            stores.discard(helpers, self._helper_image, intent.beside_store("partial"))

    def _was_restarted(self, old: Container) -> bool:
        return self.intent.old_started_at not in ("", old.started_at)

    def revive(self) -> None:
        intent = self.intent
        if not intent.old or (old := self.engine.inspect(intent.old)) is None:
            return
        if not intent.revive_old:
            self._stop(intent.old)
            self.engine.remove(intent.old)
            return
        if old.is_up and old.restart_policy == intent.old_restart_policy:
            return  # It was never touched, or is back already.
        if not self._was_restarted(old):
            # The engine carries on with a stop whose client died, and a start in the meantime does nothing.
            self._stop(intent.old)
        if intent.old_status in WAS_UP:
            self._start_old(intent.old)
        self.engine.set_restart_policy(intent.old, intent.old_restart_policy)
        if intent.old_status == "running":
            Gate(self.engine, self.session.host, intent.name, intent.old).wait(any_identity=True)

    def _start_old(self, old: str) -> None:
        for attempts_left in reversed(range(_REVIVAL_ATTEMPTS)):
            try:
                return start_alone(self.session, old, self.intent.store)
            except BrainError:
                if not attempts_left:
                    raise
                time.sleep(1)
        return None


def _image_for_helper(session: Session, old: Container | None, new: Record) -> str:
    """The old image is known to run, but the containerd store may have dropped it from under its container."""
    return old.image_id if old and session.engine.image(old.image_id) else new.image_id
