"""The new host's steps of a move: `receive`, `receive_and_start`, and `close`, whose answer is final."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from ..._base.errors import BrainError, Fault, Refused
from ..._deploy import snapshots
from ..._deploy.converge import converge_in, plan_for
from ..._deploy.recovery import recover
from ..._deploy.snapshots import DataDirectory, helper_image, run_program
from ..._files.atomic import make_directory
from ..._files.envfile import env_file_at
from ..._files.space import require_room
from ..._plan.model import Plan
from ..._session.report import Report
from ..._session.session import Session
from ..._settings.instance import Instance
from ..._state.moves import ARRIVED, GIVEN_UP, PLACED, RECEIVING, MoveRecord, load_move, save_move
from . import belongings, transfer
from .survey import Move

# Not `partial`: any other run deletes those, and the lock is released between the steps of a move.
_ARRIVING = "arriving"


@dataclass
class Arrival:
    session: Session
    move: Move

    def _instance(self) -> Instance:
        return next(each for each in self.session.host.present if each.name == self.move.name)

    def _data(self, image: str = "") -> DataDirectory:
        path = self.session.layout.data_directory(self.move.name).resolve()
        return DataDirectory(self.session, path, self.move.stamp, helper_image(self.session, image))

    def _has_container(self) -> bool:
        return self.session.engine.inspect(self.session.layout.container(self.move.name)) is not None

    def _enter(self, phase: str) -> None:
        save_move(self.session.layout, self.move.name, MoveRecord(self.move.source, self.move.stamp, phase))

    def _plan(self) -> Plan:
        """The plan of `site` for this brain alone. Raises `Refused`."""
        session = self.session
        session.blocked.pop(self.move.name, None)
        session.retarget(replace(session.host, only=(self.move.name,)), session.request)
        plan = plan_for(session)
        if plan.missing_prerequisites:
            raise BrainError(f"{self.move.name} needs the {' and '.join(plan.missing_prerequisites)} role here first")
        return plan

    def _image_id(self) -> str:
        """The image that the brain will run here, once its settings are known to have no fault."""
        plan = self._plan()
        for reference in plan.pulls:
            self.session.request.progress("", f"pulling {reference}")
            self.session.engine.pull(reference)
        steps = (self._plan() if plan.pulls else plan).steps
        return next(step.record.image_id for step in steps if step.name == self.move.name and step.record)

    def _unpack(self, data: DataDirectory, packed: Path) -> None:
        self.session.request.progress(self.move.name, "unpacking its data")
        arriving = data.beside(_ARRIVING)
        make_directory(arriving, self.session.layout.account, 0o700)
        run_program(self.session, data.image, (arriving, packed), transfer, "unpack", packed, arriving)

    def receive(self, brought: belongings.Belongings, packed: Path) -> None:
        """Do all that can be done, and can fail, while the brain still serves on the old host."""
        session, name, instance = self.session, self.move.name, self._instance()
        earlier, path = load_move(session.layout, name), session.layout.data_directory(name)
        if earlier and (earlier.is_open or earlier.stamp == self.move.stamp):
            raise BrainError(f"{name} was not moved, since another run is moving it too; wait, and run again")
        if name in session.unfinished or self._has_container():
            raise Refused([Fault(name, "", "has a container on the new host already")])
        if any(each.name != "lost+found" for each in path.glob("*")):
            raise Refused([Fault(name, "", f"{path} on the new host has data; move it away, or delete it with clean")])
        belongings.require_free(session, instance)
        recover(session)
        session.begin_changes()
        make_directory(path.resolve().parent, session.layout.account)
        require_room(brought.size, path.resolve().parent, f"the data of {name}")
        self._enter(RECEIVING)
        belongings.install(session, instance, brought)
        try:
            self._unpack(self._data(self._image_id()), packed)
        except Refused as refusal:
            raise BrainError("\n".join([f"{name} was not moved:", *(f"- {each}" for each in refusal.faults)])) from None

    def receive_and_start(self, packed: Path) -> Report:
        session, name = self.session, self.move.name
        record = load_move(session.layout, name)
        if not (record and record.stamp == self.move.stamp and record.phase == RECEIVING):
            raise BrainError(f"{name} was not started here, since another run has given this move up")
        recover(session)
        image_id = self._image_id()
        data, account = self._data(image_id), session.layout.account
        session.begin_changes()
        self._unpack(data, packed)
        arriving = data.beside(_ARRIVING)
        session.helpers.run(data.image, (arriving, packed), "chown", f"{account.uid}:{account.gid}", arriving)
        self._enter(PLACED)
        data.replace_contents(arriving, data.staging)
        data.discard(data.staging)
        # The old host has the data as it was, so the deploy need not copy it to a snapshot while the brain is down.
        session.save_record(name, replace(session.state.instances[name], image_id=image_id))
        report = converge_in(session)
        if not report.failed and not _has_own_key(session, name):
            report.notes.append(f"{name} has no operator key of its own, so it now takes this host's.")
        return report

    def close(self, report: Report) -> bool:
        """Whether the brain has arrived. If not, it never will by this attempt, and nothing of it is left in use."""
        session, name = self.session, self.move.name
        record = load_move(session.layout, name)
        # Another attempt is under way, or has brought the brain, and the old host may still have to learn of that.
        if record and record.stamp != self.move.stamp and (record.is_open or self._has_container()):
            return False
        if record and record.stamp == self.move.stamp and not record.is_open:
            return record.phase == ARRIVED
        session.begin_changes()
        session.blocked.pop(name, None)
        if record and record.stamp == self.move.stamp:
            recover(session)
            if name in session.unfinished:
                raise BrainError(f"the move of {name} stays open, since {session.blocked[name]}")
            # Only a deploy that has passed the gate records what its container was given.
            if name in session.state.instances and session.state.instances[name].declared:
                session.journal.add(name, "moved", f"from {self.move.source}")
                self._enter(ARRIVED)
                return True
            self._clear(report, was_placed=record.phase == PLACED)
        self._enter(GIVEN_UP)
        return False

    def _clear(self, report: Report, *, was_placed: bool) -> None:
        name, data = self.move.name, self._data()
        if was_placed and (aside := data.set_aside_as(snapshots.FAILED)):
            self.session.journal.add(name, "data set aside", str(aside))
            report.notes.append(f"The copy of {name}'s data, with anything that it wrote here, is kept in {aside}.")
        arriving = data.beside(_ARRIVING)
        if arriving.exists():
            data.discard(arriving)
        belongings.remove(self.session, name)


def _has_own_key(session: Session, name: str) -> bool:
    path = session.state.instances[name].secrets_file
    return bool(path and env_file_at(Path(path)).values.get("OPERATOR_KEY"))
