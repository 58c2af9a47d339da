"""Put a restored directory in the place of the present one, safely even if the run is killed."""

from __future__ import annotations

from pathlib import Path

from ..._deploy import snapshots
from ..._deploy.containers import start_alone
from ..._deploy.recovery import resume
from ..._deploy.swap import STOPPING, Swap
from ..._docker.spec import Container
from ..._files.atomic import make_directory
from ..._session.report import DONE, Outcome
from ..._session.session import Session
from ..._state.records import InstanceRecord
from ..._state.swaps import SwapRecord
from .parts import instance_of

# In the journal: the first start on the restored data is still to come.
NOT_STARTED = "restored, not started"


class Exchange:
    """Recovery sees it as a deploy whose new container never started, with the present data as its snapshot.

    So until `finish`, any later run puts the present data back and starts the container. From there, it carries on
    with the restored data.
    """

    def __init__(self, session: Session, part: str, path: Path, live: Container | None, image: str, stamp: str) -> None:
        self.session, self.part, self.path, self.live = session, part, path, live
        self.name = instance_of(part) or f"{part}.directory"
        self.outcome = Outcome()
        self.swap_record = SwapRecord(
            name=self.name,
            phase=STOPPING,
            new=f"{session.layout.container(self.name)}.restore",
            old=live.id if live else None,
            old_status=live.status if live else "",
            old_restart_policy=live.restart_policy if live else "",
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
        make_directory(self.staging, self.session.layout.account, 0o700)

    def stop(self) -> None:
        self._swap.stop_old()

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
