"""Finish or undo the swaps that an earlier run left half done. One that cannot be settled holds up no other brain."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from .._base.clock import now, unique_stamp
from .._base.errors import BrainError
from .._base.parallel import in_parallel
from .._docker.engine import EngineError
from .._docker.fleet import CANDIDATE, leftovers
from .._docker.spec import RESTART_POLICY, Container
from .._files.atomic import rename
from .._files.disk import Disk
from .._files.temp_files import remove_temp_files
from .._plan.memory import MemoryAuth
from .._session.report import DONE
from .._session.session import Session
from .._settings.contract import MEMORY
from .._state.records import EarlierImage, InstanceRecord
from .._state.swaps import COMMITTING, EMPTY, RESUMING, SNAPSHOT, STARTING, UNDOING, WAS_UP, SwapRecord
from .containers import is_same_start, last_log_lines, start_alone
from .gate import Gate, NotReady
from .retention import prune
from .snapshots import BEFORE_RESTORE, FAILED, NEWER
from .swap import Swap
from .undo import OldStaysDown, compare


def clear_leftovers(session: Session) -> None:
    """Remove the helper containers and temporary files of an interrupted run. No brain is touched."""
    if not session.needs_recovery():
        return
    helpers, _ = leftovers(session.containers(), session.host.prefix)
    session.begin_changes()
    for helper in helpers:
        session.engine.remove(helper.id, force=True)
    remove_temp_files(session.layout)


def recover(session: Session) -> None:
    """Call it before changing containers, and after the command's own validation. A second call does nothing.

    It fills in the session's `recovered` and `blocked`, and leaves in `unfinished` only the swaps that are blocked.
    """
    if not session.needs_recovery():
        return
    _, candidates = leftovers(session.containers(), session.host.prefix)
    clear_leftovers(session)
    session.recovered = recovered = {}
    recorded = {record.new for record in session.unfinished.values()}
    for candidate in (each for each in candidates if each.id not in recorded):
        _deal_with_unrecorded(session, candidate.id)
    damaged = {name: _set_record_aside(session, name) for name in session.damaged_swaps}
    session.damaged_swaps = []

    def settle(name: str) -> None:
        try:
            recovered[name] = _settle(Swap(session, session.unfinished[name]))
        except (BrainError, OSError) as error:
            if isinstance(error, EngineError) and error.status is None:
                raise  # The engine does not answer, which is every brain's trouble.
            session.blocked[name] = f"its interrupted deploy cannot be settled: {error}"
        else:
            del session.unfinished[name]

    # Memory and the shared directories, whose records have a dot in their name, go first so that brains find them.
    first = [name for name in session.unfinished if name == MEMORY or "." in name]
    brains = [name for name in session.unfinished if name not in first]
    for group in (first, brains):
        in_parallel(settle, group, session.host.parallel)
    for name, path in damaged.items():
        recovered[name] = "; ".join(filter(None, [f"its damaged deploy record is now {path}", recovered.get(name)]))
    with suppress(BrainError, OSError):  # The next deploy prunes again, and says why it cannot.
        prune(session)


def _set_record_aside(session: Session, name: str) -> Path:
    """Unless it was rebuilt, the plan takes over from the containers as they are."""
    path = session.layout.swap_records / f"{name}.json"
    aside = session.layout.state / f"{name}.json.damaged-{unique_stamp()}"
    rename(path, aside)
    return aside


def _deal_with_unrecorded(session: Session, container: str) -> None:
    """A new container with no swap record was never started, or its record was lost, or it is another run's."""
    if (new := session.engine.inspect(container)) is None:
        return
    name = new.name.removeprefix(session.host.prefix).removesuffix(CANDIDATE)
    source, disk = new.spec.source_of(session.host.contract.data_mount(name)), Disk()
    is_ours = source is not None and disk.location(Path(source)) == disk.location(session.layout.data_directory(name))
    if new.has_run and is_ours and name not in session.unfinished:
        session.unfinished[name] = _rebuild_record(session, name, new)
    elif new.status in WAS_UP:
        session.blocked[name] = (
            f"{new.name} runs on {source}, so it is being deployed with another brain_shared; "
            f"run with that one, or `docker stop {new.name}`"
        )
    else:
        session.engine.remove(new.id)


def _rebuild_record(session: Session, name: str, new: Container) -> SwapRecord:
    """What the containers and the snapshots show of a swap whose record is damaged or gone."""
    old, before = session.engine.inspect(session.layout.container(name)), session.state.instances.get(name)
    before, directory = before or InstanceRecord(), session.layout.data_directory(name).resolve()
    record = replace(before, image=new.spec.image, image_id=new.image_id)
    # This swap's snapshot, if it took one, is newer than all that the state knows.
    stem, known = (
        f"{directory.name}.{SNAPSHOT}-",
        max((Path(each.snapshot).name for each in before.history), default=""),
    )
    found = [path for path in sorted(directory.parent.glob(f"{stem}*")) if path.name > known]
    snapshot = found[-1] if found and new.image_id != before.image_id else None
    if snapshot:
        record.history = [*before.history, EarlierImage(before.image, before.image_id, str(snapshot), now())]
    return SwapRecord(
        name=name,
        phase=STARTING,
        new=new.id,
        old=old.id if old else None,
        old_status="running",
        old_restart_policy=RESTART_POLICY,
        old_started_at=old.started_at if old else "",
        store=str(directory),
        stamp=snapshot.name.removeprefix(stem) if snapshot else unique_stamp(),
        record=record,
        why="its deploy record was lost",
        rewind=SNAPSHOT if snapshot else "",
    )


def _settle(swap: Swap) -> str:
    """Returns what was done. Raises `BrainError`, with the remedy, for a swap that has to stay as it is."""
    record, new, old = swap.swap_record, swap.engine.inspect(swap.new), swap.old_container()
    for container in filter(None, (new, old)):
        swap.session.hide_secrets_of(container)
    if record.phase == RESUMING or (record.is_restore and _ran_on_restored_data(swap, old)):
        return _finish_restore(swap)
    if record.phase == COMMITTING:
        if old and old.is_up:
            raise BrainError(
                f"{old.name} was replaced and then started by hand; `docker stop {old.name}`, and run again"
            )
        return _finish(swap)
    if not (new and new.is_up):
        _require_data(swap)
    if record.phase == STARTING and new and new.has_run and not (old and old.is_up):
        # The new container may have served for days since, so it stays if it works.
        if new.status == "paused":
            raise BrainError(f"its new container is paused; `docker unpause {new.name}`, and run again")
        if _memory_went_back(swap, new, old):
            return _undo(swap, new_failed=False)
        started = _start_new(swap)
        if started and _passes_gate(swap):
            return _finish(swap)
        if not (started and is_same_start(started, swap.engine.inspect(new.id))):
            return _undo(swap, new_failed=True)
        _require_nothing_to_lose(swap, new)
    return _undo(swap, new_failed=record.phase == UNDOING)


def _finish(swap: Swap) -> str:
    swap.commit()
    aside = swap.outcome.set_aside
    return "an interrupted deploy was finished" + (f"; the data that it replaced is in {aside}" if aside else "")


def _require_data(swap: Swap) -> None:
    """Our own renames leave the directory missing for a moment. If someone else moved it, only they know where to."""
    data, record = swap.data, swap.swap_record
    was_set_aside = record.is_restore or record.rewind == EMPTY or any(data.beside(k).exists() for k in (FAILED, NEWER))
    if not (data.path.exists() or was_set_aside):
        raise BrainError(f"its data directory {data.path} is gone; put it back, or create an empty one, and run again")


def _require_nothing_to_lose(swap: Swap, new: Container) -> None:
    """A container that runs and is not ready may only be slow. That is no reason to take its rows out of use."""
    data = swap.data
    if swap.old and data.snapshot.exists():
        change = compare(data, data.snapshot, data.path)
        if change.migrated and change.more_rows:
            raise BrainError(
                "its new container runs but is not ready, and has rows that the old image cannot read. Run again "
                "when it is ready. To go back to the snapshot instead, first "
                f"`docker stop {new.name} && docker rm {new.name}`"
            )


def _undo(swap: Swap, *, new_failed: bool) -> str:
    undo, record = swap.undoing(), swap.swap_record
    message = f"an interrupted {'restore' if record.is_restore else 'deploy'} was undone"
    if record.rewind == EMPTY and record.phase != UNDOING:
        record.rewind = ""  # A new brain may have served for days since, and no old image could refuse its data.
    try:
        undo.run(new_failed=new_failed)
    except OldStaysDown as error:
        # Its data is whole, so this run's plan may take it from here: with another port, say.
        message += f", but the old container did not come back: {error}"
        undo.dispose_of_snapshot()
        if swap.old and record.revive_old:
            swap.engine.set_restart_policy(swap.old, RESTART_POLICY)
    if undo.still_starting:
        message += ", and the old container is still starting"
    message = ". ".join(filter(None, [message, undo.describe_data()]))
    swap.session.journal.add(swap.name, "undone", message)
    swap.close()
    return message


def _memory_went_back(swap: Swap, new: Container, old: Container | None) -> bool:
    """Whether the swap was part of a token change that was undone. Its new container would look ready all the same."""
    memory = swap.engine.inspect(swap.session.layout.container(MEMORY))
    if not (memory and old and swap.swap_record.revive_old):
        return False
    memory_auth = MemoryAuth(memory.spec)
    return memory_auth.refuses(new.spec) and not memory_auth.refuses(old.spec)


def _start_new(swap: Swap) -> Container | None:
    """The new container once it is started, or None if the engine refuses to start it."""
    try:
        start_alone(swap.session, swap.new, swap.data.path)
    except EngineError as error:
        if error.status is None:
            raise
        return None
    return swap.engine.inspect(swap.new)


def _passes_gate(swap: Swap) -> bool:
    try:
        Gate(swap.engine, swap.session.host, swap.name, swap.new).pass_through()
    except NotReady:
        return False
    return True


def _ran_on_restored_data(swap: Swap, old: Container | None) -> bool:
    """Whether someone started the container after an interrupted restore had put its data in place."""
    record, data = swap.swap_record, swap.data
    was_started = old is not None and (old.is_up or record.old_started_at not in ("", old.started_at))
    return record.phase != UNDOING and was_started and data.snapshot.exists() and not data.staging.exists()


def _finish_restore(swap: Swap) -> str:
    resume(swap)
    outcome = swap.outcome
    if outcome.result != DONE:
        return f"an interrupted restore was undone: {outcome.error}. {outcome.aftermath}".strip()
    message = "an interrupted restore was finished"
    if outcome.set_aside:
        message += f"; the data before is in {outcome.set_aside}"
    swap.session.journal.add(swap.name, "restored", message)
    return message


def resume(swap: Swap) -> None:
    """Start a container on restored data, if it ran before. If it fails, it gets its own data back. Safe to repeat."""
    session, record, outcome, old = swap.session, swap.swap_record, swap.outcome, swap.old_container()
    try:
        if record.phase != RESUMING:
            swap.enter(RESUMING)
        if old:
            session.engine.set_restart_policy(old.id, record.old_restart_policy)
        if old and record.old_status in WAS_UP and old.status != "paused":
            session.request.progress(swap.name, "starting")
            start_alone(session, old.id, record.store)
            Gate(session.engine, session.host, swap.name, old.id).pass_through()
    except BrainError as error:
        if old:
            outcome.log = last_log_lines(session, old.id)
            swap.stop_old()
        swap.undo(f"it does not run on the restored data: {error}")
        return
    outcome.result, outcome.set_aside = DONE, str(swap.data.keep_snapshot_as(BEFORE_RESTORE) or "")
    swap.close()
