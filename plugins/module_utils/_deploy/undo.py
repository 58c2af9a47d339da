"""Take back a swap: remove the new container, and start the old one on the newest data that it can run on.

The new container has served real clients, so its data stays in use unless it is damaged or the old image refuses it.
Every step can be repeated, since the names of the copies beside the data directory show how far an earlier run came.
"""

from __future__ import annotations

import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from .._base.errors import BrainError
from .._base.text import readable_size
from .._docker.spec import Container
from .._files.atomic import make_directory
from .._session.report import Outcome
from .._state.swaps import EMPTY, UNDOING, WAS_UP, SwapRecord
from . import data_databases
from .containers import is_same_start, require_no_writer, start_alone, stop_and_note_kill, stop_for_good
from .data_databases import Comparison
from .gate import Gate, NotReady
from .snapshots import BEFORE_DEPLOY, FAILED, NEWER, DataDirectory

_START_ATTEMPTS = 3


class OldStaysDown(BrainError):
    """The data directory is whole, but the old container does not run."""


class _Exited(OldStaysDown):
    """It started, and then exited."""


class Undo:
    def __init__(self, record: SwapRecord, data: DataDirectory, outcome: Outcome, stop_timeout: int) -> None:
        self.session, self.engine = data.session, data.session.engine
        self.record, self.data, self.outcome, self.stop_timeout = record, data, outcome, stop_timeout
        self.still_starting = False
        self._why_rewound = ""
        self._kept_snapshot: Path | None = None

    def run(self, *, new_failed: bool = True) -> None:
        """Without `new_failed`, nothing speaks against the new image, so only the old container can cause a rewind."""
        # On a full disk the record cannot change. The next run can still tell, since the new container is gone.
        with suppress(BrainError):
            self.record.phase = UNDOING if new_failed else self.record.phase
            self.session.save_swap(self.record)
        self.engine.stop(self.record.new, self.stop_timeout)
        self.engine.remove(self.record.new)
        old = self._old()
        # Someone may have started the old container by hand since, and then the data is in use.
        if not (old and old.is_up):
            self.data.move_folders([[destination, source] for source, destination in self.record.moves])
            self._choose_data(old, new_failed=new_failed)
        if old:
            self._bring_back(old)
        self.dispose_of_snapshot()

    def _old(self) -> Container | None:
        return self.engine.inspect(self.record.old) if self.record.old else None

    @cached_property
    def _change(self) -> Comparison:
        """What has happened to the data since the snapshot. Nothing, if there is no snapshot to go back to."""
        return compare(self.data, self.data.snapshot, self.data.path) if self.data.snapshot.exists() else Comparison()

    def _choose_data(self, old: Container | None, *, new_failed: bool) -> None:
        record, data = self.record, self.data
        if record.rewind == EMPTY:
            data.set_aside_as(FAILED)
            make_directory(data.path, self.session.layout.account)
        elif not data.snapshot.exists():
            return
        elif record.is_restore:
            self._rewind("")
        elif data.beside(NEWER).exists() or data.beside(FAILED).exists():
            # A rollback has replaced the data, or a rewind was cut short. The old container may have run on it since.
            if not (old and self._was_restarted(old) and data.path.exists()):
                self._rewind("")
        elif self._change.damage:
            self._rewind(self._change.damage)
        elif self._change.migrated and (new_failed or old) and not (old and self._can_try_old):
            self._rewind("the new image changed its schema")

    @property
    def _can_try_old(self) -> bool:
        """Whether starting the old container shows if its image runs on the data."""
        return self.record.revive_old and self.record.old_status in ("running", "paused")

    def _rewind(self, why: str) -> None:
        self.session.request.progress(self.record.name, "putting the snapshot back")
        if old := self._old():
            stop_for_good(self.session, old.id, self.stop_timeout)
            self._note_last_start()
        require_no_writer(self.session, self.data.path)
        self.data.rewind()
        self._why_rewound = why

    def _note_last_start(self) -> None:
        """So that the next run can tell a start by hand from those of this run."""
        if old := self._old():
            self.record.old_started_at = old.started_at
            with suppress(BrainError):
                self.session.save_swap(self.record)

    def _was_restarted(self, old: Container) -> bool:
        return self.record.old_started_at not in ("", old.started_at)

    def _bring_back(self, old: Container) -> None:
        if not self.record.revive_old:
            self._stop_old(old)
            self.engine.remove(old.id)
            return
        try:
            self._revive(old.id)
        except _Exited:
            if not self._could_rewind:
                raise
            self._try_snapshot(old.id)
        except OldStaysDown:
            self._rewind_if_migrated()
            raise
        else:
            # The old image will refuse a newer schema as soon as it gets that far.
            if self.still_starting and self._rewind_if_migrated():
                self._revive(old.id)

    @property
    def _could_rewind(self) -> bool:
        return self.data.snapshot.exists() and self._change.changed

    def _rewind_if_migrated(self) -> bool:
        if migrated := self._could_rewind and self._change.migrated:
            self._rewind("the new image changed its schema")
        return migrated

    def _try_snapshot(self, old: str) -> None:
        self._rewind("the old image does not start on the newer data")
        try:
            self._revive(old)
        except _Exited:
            # So the data was not the cause, and the newer rows go back into use.
            stop_for_good(self.session, old, self.stop_timeout)
            self._note_last_start()
            self.data.replace_contents(self.data.beside(FAILED), self.data.snapshot)
            raise

    def _stop_old(self, old: Container) -> None:
        stop_and_note_kill(self.session, self.record.name, old.id, self.stop_timeout, self.outcome)

    def _revive(self, container: str) -> None:
        """Return the old container to the state that it had before the swap. Raises `OldStaysDown`."""
        record, self.still_starting = self.record, False
        if (old := self.engine.inspect(container)) is None:
            return
        restarted = self._was_restarted(old)
        if old.status == "paused" or (old.is_up and not restarted and old.restart_policy == record.old_restart_policy):
            self.engine.set_restart_policy(old.id, record.old_restart_policy)
            return
        if not (old.is_up and restarted):
            # The engine carries on with a stop whose client died, and a start in the meantime does nothing.
            self._stop_old(old)
            if record.old_status in WAS_UP:
                self._start(old.id)
        self.engine.set_restart_policy(old.id, record.old_restart_policy)
        if self._can_try_old:
            self._wait_for(old.id)

    def _start(self, old: str) -> None:
        for attempts_left in reversed(range(_START_ATTEMPTS)):
            try:
                start_alone(self.session, old, self.data.path)
            except BrainError as error:
                if not attempts_left:
                    raise OldStaysDown(str(error)) from error
                time.sleep(1)
            else:
                return

    def _wait_for(self, old: str) -> None:
        started = self.engine.inspect(old)
        try:
            gate = Gate(self.engine, self.session.host, self.record.name, old)
            gate.wait(any_identity=True)
            if self._could_rewind:
                gate.settle()
        except NotReady as error:
            if not (started and is_same_start(started, self.engine.inspect(old))):
                raise _Exited(str(error)) from error
            self.still_starting = True

    def dispose_of_snapshot(self) -> None:
        """The new image may have done harm that no check can see, so the snapshot stays if the data has changed."""
        with suppress(BrainError):  # The next run removes an unfinished copy, and `clean` lists any other.
            if not self._could_rewind:
                self.data.discard(self.data.snapshot)
            self._kept_snapshot = self.data.keep_snapshot_as(BEFORE_DEPLOY)
            self.data.discard(self.data.staging)
            if self.data.beside(FAILED).exists():
                self.data.discard(self.data.beside(NEWER))  # It equals the snapshot, which is back in use.

    def describe_data(self) -> str:
        """Which data is in use, and how much went where. It also fills in the outcome's `set_aside`."""
        data = self.data
        if (aside := data.beside(FAILED)).exists():
            self.outcome.set_aside = str(aside)
            what = "emptied again" if self.record.rewind == EMPTY else "rewound to what it was before"
            why = f", because {self._why_rewound}" if self._why_rewound else ""
            return f"Its data was {what}{why}. What the new container had{self._amount(aside)} is in {aside}."
        if (aside := data.beside(NEWER)).exists():
            self.outcome.set_aside = str(aside)
            return f"It is on the earlier snapshot that was asked for. The newer data is in {aside}."
        if self._kept_snapshot:
            return f"Every row stays in use. The data from before the deploy is kept in {self._kept_snapshot}."
        return ""

    def _amount(self, aside: Path) -> str:
        with suppress(BrainError):  # A helper cannot run in a broken image, and a first deploy has no other.
            change = self._change if self._why_rewound else compare(self.data, self.data.path, aside)
            rows = f"{change.more_rows} {'row' if change.more_rows == 1 else 'rows'}"
            return f" ({readable_size(change.size)}, with {rows} more)"
        return ""


def compare(data: DataDirectory, earlier: Path, later: Path) -> Comparison:
    return Comparison(*data.run(data_databases, "compare", earlier, later))
