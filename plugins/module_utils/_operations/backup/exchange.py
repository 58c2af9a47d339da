"""Put restored directories in the place of the present ones, safely even if the run is killed."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from ..._base.errors import BrainError
from ..._base.parallel import in_parallel
from ..._deploy import snapshots
from ..._deploy.containers import start_alone
from ..._deploy.guard import Guard
from ..._deploy.recovery import resume
from ..._deploy.swap import Swap
from ..._docker.spec import Container
from ..._files.atomic import make_directory
from ..._session.report import DEFERRED, DONE, Outcome
from ..._session.session import Session
from ..._settings.contract import MEMORY
from ..._state.records import InstanceRecord
from ..._state.swaps import STOPPING, SwapRecord
from .archive import Archive
from .helper import unpack_archive
from .parts import CUSTOMER_RECOVERIES, instance_of

# In the journal: the first start on the restored data is still to come.
NOT_STARTED = "restored, not started"


class Exchange:
    """Recovery sees it as a deploy whose new container never started, with the present data as its snapshot.

    So until `finish`, any later run puts the present data back and starts the container. From there, it carries on
    with the restored data.
    """

    def __init__(self, session: Session, part: str, path: Path, live: Container | None, image: str, stamp: str) -> None:
        self.session, self.part, self.path, self.live = session, part, path, live
        self.name = instance_of(part) or f"{part.replace('/', '.')}.directory"
        self.outcome = Outcome()
        self.swap_record = SwapRecord(
            name=self.name,
            phase=STOPPING,
            new=f"{session.layout.container(self.name)}.restore",
            old=live.id if live else None,
            old_status=live.status if live else "",
            old_restart_policy=live.restart_policy if live else "",
            old_started_at=live.started_at if live else "",
            store=str(path),
            stamp=stamp,
            record=InstanceRecord(image_id=image),
            why="restore",
            rewind=snapshots.SNAPSHOT,
        )
        self._swap = Swap(session, self.swap_record, self.outcome)
        self.staging = self.swap_record.beside_data("partial")

    def begin(self) -> None:
        self.session.save_swap(self.swap_record)
        if self.part.startswith(CUSTOMER_RECOVERIES):
            make_directory(self.path.parent, self.session.layout.account, 0o700)
        make_directory(self.staging, self.session.layout.account, 0o700)

    def stop(self) -> None:
        """Unless the last look finds it busy or held. Then the outcome is DEFERRED, and the caller abandons it."""
        if self.live and self.live.is_up and (obstacle := Guard(self.session).obstacle(self.name, self.live)):
            self.outcome.result, self.outcome.waiting_for = DEFERRED, obstacle
        else:
            self._swap.stop_old()

    def abandon(self) -> None:
        self._swap.abandon()
        self.session.clear_swap(self.name)

    def swap(self) -> None:
        data = self._swap.data
        data.replace_contents(data.staging, data.snapshot)

    def finish(self, why: str) -> None:
        resume(self._swap)
        if self.outcome.result == DONE:
            what = "restored after a kill" if self.outcome.killed else "restored"
            self.session.journal.add(self.part, what if self.live and self.live.is_up else NOT_STARTED, why)

    def ensure_started(self) -> None:
        """Start the container again if Docker restarted meanwhile, which leaves a just-started one stopped."""
        session, live = self.session, self.live
        if live and live.is_up and self.outcome.result == DONE:
            now = session.engine.inspect(live.id)
            if now and now.status == "exited":
                start_alone(session, live.id, str(self.path))

    def undo(self, reason: str) -> None:
        self._swap.undo(reason)


def exchange_all(session: Session, archive: Archive, exchanges: list[Exchange]) -> None:
    """Unpack, stop, swap and start. Each exchange's outcome says how it ended."""
    memory = [each for each in exchanges if each.name == MEMORY]
    brains = [each for each in exchanges if each.name != MEMORY and instance_of(each.part)]
    common = [each for each in exchanges if not instance_of(each.part)]

    def in_turn(action: Callable[[Exchange], None], *groups: list[Exchange]) -> None:
        for group in groups:
            in_parallel(action, [each for each in group if each.outcome.result != DEFERRED], session.host.parallel)

    for container in (each.live for each in exchanges if each.live):
        session.hide_secrets_of(container)
    try:
        _unpack(session, archive, exchanges)
        # Brains write to memory as they stop, and look for it as they start.
        in_turn(Exchange.stop, brains, memory)
        for each in _deferred(exchanges):
            each.abandon()
        in_turn(Exchange.swap, *([each] for each in exchanges))
    except (BrainError, OSError) as error:
        reason = str(error)
        in_turn(lambda each: each.undo(reason), common, memory, brains)
        others = {each.outcome.error for each in exchanges} - {reason, ""}
        raise BrainError("\n".join([f"{reason}. The present data was kept.", *sorted(others)])) from error
    in_turn(lambda each: each.finish(archive.metadata.description), common, memory, brains)
    in_turn(Exchange.ensure_started, memory, brains)


def _deferred(exchanges: list[Exchange]) -> list[Exchange]:
    """Those that the last look stopped, and the shared directories that their containers go on using."""
    running = [each.live for each in exchanges if each.live and each.outcome.result == DEFERRED]
    in_use = {
        Path(mount.source).resolve(): live.name for live in running for mount in live.spec.mounts if not mount.read_only
    }
    for each in exchanges:
        if not instance_of(each.part) and each.path in in_use:
            each.outcome.result, each.outcome.waiting_for = DEFERRED, f"in use by {in_use[each.path]}"
    return [each for each in exchanges if each.outcome.result == DEFERRED]


def _unpack(session: Session, archive: Archive, exchanges: list[Exchange]) -> None:
    if not exchanges:
        return
    session.request.progress("", "unpacking")
    for each in exchanges:
        each.begin()
    targets = {each.part: each.staging for each in exchanges}
    unpack_archive(
        session,
        exchanges[0].swap_record.record.image_id,
        archive,
        targets,
        [part for part in targets if not instance_of(part)],
    )
    if session.interrupted.is_set():
        raise BrainError("Interrupted")
