"""The old host's steps of a move: `send`, `stop_and_send`, and `close` once the new host has given its answer."""

from __future__ import annotations

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from ..._base.errors import BrainError, Fault, Refused
from ..._deploy import data_copy, snapshots
from ..._deploy.containers import start_alone, stop_and_note_kill
from ..._deploy.converge import converge_in
from ..._deploy.gate import Gate, NotReady
from ..._deploy.guard import Guard
from ..._deploy.recovery import recover
from ..._deploy.snapshots import DataDirectory, helper_image, run_program
from ..._docker.fleet import survey
from ..._docker.spec import RESTART_POLICY, Container
from ..._files.atomic import make_directory
from ..._files.space import require_room
from ..._session.report import Outcome, Report
from ..._session.session import Session
from ..._settings.contract import MEMORY
from ..._settings.validate import parse_host
from ..._state.moves import SENDING, STOPPED, MoveRecord, load_move, move_file, save_move
from ..._state.records import MovedBrain, stored_settings
from ..._state.swaps import WAS_UP
from . import belongings, transfer
from .survey import Move


@dataclass
class Departure:
    session: Session
    move: Move

    @property
    def _work_folder(self) -> Path:
        return move_file(self.session.layout, self.move.name).with_suffix(".files")

    @property
    def packed(self) -> Path:
        """The file for the controller to fetch."""
        return self._work_folder / "packed"

    def _live(self) -> Container | None:
        return self.session.engine.inspect(self.session.layout.container(self.move.name))

    def _data(self, live: Container | None) -> DataDirectory:
        session, name = self.session, self.move.name
        source = live.spec.source_of(session.host.contract.data_mount(name)) if live else None
        path = Path(source or session.layout.data_directory(name)).resolve()
        return DataDirectory(session, path, self.move.stamp, helper_image(session, live.image_id if live else ""))

    def _own_record(self) -> MoveRecord | None:
        record = load_move(self.session.layout, self.move.name)
        return record if record and record.stamp == self.move.stamp else None

    def send(self) -> belongings.Belongings:
        """Pack all of the data while the brain serves."""
        session, name = self.session, self.move.name
        if (other := load_move(session.layout, name)) and other.is_open:
            raise Refused([Fault(name, "", f"another run is moving it, with {other.other}; wait, and run again")])
        recover(session)
        if problem := session.blocked.get(name) or Guard(session).hold_on(name):
            raise BrainError(f"{name} was not moved: {problem}")
        if (live := self._live()) is None or name not in session.state.instances:
            raise BrainError(f"{name} was not moved: it is not adopted on {self.move.source}, or has no container")
        data = self._data(live)
        size = data.run(data_copy, "measure", data.path)[0]
        require_room(size, session.layout.state, "the copy to send")
        brought = belongings.collect(session, name, size)
        session.begin_changes()
        secrets = belongings.secrets_fingerprint(session, name)
        save_move(session.layout, name, MoveRecord(self.move.destination, self.move.stamp, SENDING, secrets=secrets))
        shutil.rmtree(self._work_folder, ignore_errors=True)
        make_directory(self._work_folder, session.layout.account, 0o700)
        self._pack(data)
        return brought

    def _pack(self, data: DataDirectory) -> None:
        self.session.request.progress(self.move.name, "packing its data")
        arguments = (data.path, self.packed, self._work_folder / "index")
        run_program(self.session, data.image, (data.path, self._work_folder), transfer, "pack", *arguments)

    def stop_and_send(self, report: Report) -> None:
        """Wait until the brain is idle, stop it, and pack what has changed."""
        session, name, guard, outcome = self.session, self.move.name, Guard(self.session), Outcome()
        if waited_for := self._live():
            guard.wait_for({name: waited_for})
        record, live = self._own_record(), self._live()
        if not (record and live) or name in session.unfinished:
            raise BrainError(f"{name} was not moved, since another run changed it meanwhile; run again")
        if record.secrets != belongings.secrets_fingerprint(session, name):
            raise BrainError(f"{name} was not moved, since its secrets changed meanwhile; run again")
        data = self._data(live)
        session.begin_changes()
        session.helpers.container(data.image, (data.path, self._work_folder))
        if obstacle := guard.obstacle(name, live):
            raise BrainError(f"{name} was not moved: it is {obstacle}. Run again later, or add -e brain_interrupt=true")
        save_move(session.layout, name, replace(record, phase=STOPPED, was_up=live.status in WAS_UP))
        session.request.progress(name, "stopping")
        stop_and_note_kill(session, name, live.id, session.host.stop_timeout, outcome)
        if outcome.killed:
            report.warnings.append(f"{name}: had to be killed and may have lost data; raise its stop_timeout")
        self._pack(data)
        report.add_change(f"stop {name}", "if this run is cut short, it stays down until move runs again")

    def close(self, report: Report, *, arrived: bool) -> None:
        """Let the brain go if it runs on the new host, and otherwise put it back. Safe to repeat."""
        session, name = self.session, self.move.name
        if (record := self._own_record()) is None:
            return
        session.begin_changes()
        session.blocked.pop(name, None)
        if arrived:
            self._let_go(report)
        elif record.phase == STOPPED:
            self._put_back(report, start=record.was_up)
        shutil.rmtree(self._work_folder, ignore_errors=True)
        move_file(session.layout, name).unlink()

    def _put_back(self, report: Report, *, start: bool) -> None:
        session, name = self.session, self.move.name
        if (live := self._live()) is None:
            return
        if start and not (live.is_up and live.restart_policy == RESTART_POLICY):
            # The engine carries on with a stop whose client died, and a start in the meantime does nothing.
            session.engine.stop(live.id, session.host.stop_timeout)
            start_alone(session, live.id, self._data(live).path)
        session.engine.set_restart_policy(live.id, RESTART_POLICY)
        session.journal.add(name, "put back", f"it did not arrive on {self.move.destination}")
        report.add_change(f"put back {name}", f"it did not arrive on {self.move.destination}")
        try:
            if start:
                Gate(session.engine, session.host, name, live.id).wait(any_identity=True)
        except NotReady as error:
            report.warnings.append(f"{name}: was started again, and is not ready: {error}")

    def _let_go(self, report: Report) -> None:
        session, name, live = self.session, self.move.name, self._live()
        if live and live.is_up:
            raise BrainError(f"{name} runs on {self.move.destination}, and was started here too; stop {live.name}")
        data = self._data(live)
        if aside := data.set_aside_as(snapshots.MOVED):
            session.journal.add(name, "data set aside", str(aside))
            report.notes.append(f"{name}'s data as it left is kept in {aside}, until `clean` deletes it.")
        if live and "MEMORY_URL" in live.spec.env:
            memory = session.layout.data_directory(MEMORY)
            report.notes.append(
                f"The lessons of {name}'s robot did not move. They stay in this host's memory, {memory}."
            )
        # As `brainctl down` does it, so that its Serve entry goes too, and memory if no brain is left to use it.
        others = survey(session.engine, session.host.prefix).containers.keys() - {name}
        stored = stored_settings(session.state, others)
        stored["instances"].append({"name": name, "state": "absent"})
        session.retarget(parse_host({**stored, "only": [name]}), replace(session.request, from_inventory=False))
        removal = converge_in(session)
        if self._live():
            raise BrainError(
                "\n".join([f"{name} has moved, but its old container is left; run again", *removal.errors])
            )
        self._remember_customer(data.beside(snapshots.MOVED), report)
        belongings.remove(session, name)
        session.journal.add(name, "moved", f"to {self.move.destination}")
        report.add_change(f"remove {name}", f"it runs on {self.move.destination} now")

    def _remember_customer(self, data: Path, report: Report) -> None:
        """Record what a customer leaves here, so that `offboard` finds it and nobody inherits the lessons."""
        state = self.session.state
        if (record := state.instances.get(self.move.name)) and (customer := record.settings.get("customer")):
            robot_ids = [robot_id for robot_id, owner in record.lessons.items() if owner == customer]
            state.features.moved_away.setdefault(customer, []).append(MovedBrain(str(data), robot_ids))
            if any((recoveries := self.session.layout.recoveries_of(customer)).glob("*")):
                report.notes.append(f"{customer}'s recoveries did not move. They stay in {recoveries} on this host.")
