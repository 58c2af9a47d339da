"""Put a restored directory in the place of the present one, so that a run cut short at any step heals."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from .._deploy import stores
from .._deploy.gate import Gate
from .._deploy.outcome import DONE, Outcome
from .._deploy.swap import STOPPING, Swap, last_log_lines, start_alone
from .._docker.spec import Container
from .._errors import BrainError
from .._files.atomic import make_directory, rename
from .._host.session import Session
from .._state.records import Intent, Record
from .parts import instance_of


class Exchange:
    """To the engine it is a deploy whose new container never started, with the present data as its snapshot.

    So while its intent is on the disk, any later run puts the present data back and starts the container. The intent
    goes before the container starts on restored data, since what it then writes must never be rewound unseen.
    """

    def __init__(self, session: Session, part: str, path: Path, live: Container | None, image: str, stamp: str) -> None:
        self.session, self.part, self.path, self.live = session, part, path, live
        self.name = instance_of(part) or f"{part}.directory"
        self.outcome = Outcome()
        self.intent = Intent(
            name=self.name,
            phase=STOPPING,
            new=f"{session.layout.container(self.name)}.restore",
            old=live.id if live else None,
            old_status=live.status if live else "",
            old_restart_policy=live.restart_policy if live else "",
            store=str(path),
            stamp=stamp,
            record=Record(image_id=image),
            why="restore",
            rewind=stores.SNAPSHOT,
        )
        self.staging = self.intent.beside_store("partial")
        self._present = self.intent.beside_store(stores.SNAPSHOT)

    def begin(self) -> None:
        self.session.save_intent(self.intent)
        make_directory(self.staging, self.session.layout.account, 0o700)

    def stop(self) -> None:
        if self.live:
            self.session.request.progress(self.name, "stopping")
            # Or a reboot could start it between the two renames.
            self.session.engine.set_restart_policy(self.live.id, "no")
            self.outcome.killed |= self.session.engine.stop(self.live.id, self.session.host.stop_timeout)

    def swap(self) -> None:
        if self.path.exists():
            rename(self.path, self._present)
        rename(self.staging, self.path)

    def finish(self, why: str) -> None:
        """Start the container if it ran before. If it does not become ready, it gets its own data back."""
        session, live = self.session, self.live
        try:
            if live:
                session.engine.set_restart_policy(live.id, live.restart_policy)
            session.clear_intent(self.name)
            if live and (live.is_up or live.status == "restarting"):
                session.request.progress(self.name, "starting")
                start_alone(session, live.id, str(self.path))
                Gate(session.engine, session.host, self.name, live.id).pass_through()
        except BrainError as error:
            self.outcome.log = last_log_lines(session, live.id) if live else []
            self.stop()
            session.save_intent(self.intent)
            self.undo(f"it does not run on the restored data: {error}")
            return
        self.outcome.result = DONE
        with suppress(OSError):
            self._present.rmdir()  # An empty directory is not worth keeping.
        if self._present.exists():
            self.outcome.set_aside = str(self.intent.beside_store("before-restore"))
            rename(self._present, Path(self.outcome.set_aside))
        session.journal.add(self.part, "restored" + " after a kill" * self.outcome.killed, why)

    def undo(self, reason: str) -> None:
        Swap(self.session, self.intent, self.outcome).undo(reason)
