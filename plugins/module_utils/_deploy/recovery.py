"""Finish or undo the swaps that an earlier run left half done."""

from __future__ import annotations

from contextlib import suppress

from .._base.errors import BrainError
from .._base.parallel import in_parallel
from .._docker.engine import EngineError
from .._docker.fleet import leftovers
from .._docker.spec import RESTART_POLICY, Container
from .._files.temp_files import remove_temp_files
from .._plan.memory import MemoryAuth
from .._session.report import DONE
from .._session.session import Session
from .._settings.contract import MEMORY
from .._state.swaps import SwapRecord
from .containers import last_log_lines, start_alone
from .gate import Gate, NotReady
from .retention import prune
from .snapshots import BEFORE_RESTORE
from .swap import COMMITTING, STARTING, WAS_UP, Swap

RESUMING = "resuming"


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
    """Call it before changing containers, and after the command's own validation. A second call does nothing."""
    if not session.needs_recovery():
        return
    _, candidates = leftovers(session.containers(), session.host.prefix)
    clear_leftovers(session)
    recorded = {swap_record.new for swap_record in session.unfinished.values()}
    for candidate in (each for each in candidates if each.id not in recorded):
        if candidate.active:
            raise BrainError(f"{candidate.name} is being deployed from another brain_shared; use that one")
        session.engine.remove(candidate.id)
    session.recovered, session.unfinished = _recover_swaps(session, session.unfinished), {}


def _recover_swaps(session: Session, swap_records: dict[str, SwapRecord]) -> dict[str, str]:
    """What was done for each instance. Memory and shared directories go first, so that starting brains find them."""
    # The record of a shared directory has a dot in its name, which no instance has.
    done = {
        name: _recover(session, swap_record)
        for name, swap_record in swap_records.items()
        if name == MEMORY or "." in name
    }
    brains = [name for name in swap_records if name not in done]
    recovered = in_parallel(lambda name: _recover(session, swap_records[name]), brains, session.host.parallel)
    done.update(zip(brains, recovered, strict=True))
    with suppress(BrainError, OSError):  # The next deploy prunes again, and says why it cannot.
        prune(session)
    return done


def _recover(session: Session, swap_record: SwapRecord) -> str:
    swap, new = Swap(session, swap_record), session.engine.inspect(swap_record.new)
    old = swap.old_container()
    for container in filter(None, (new, old)):
        session.hide_secrets_of(container)
    if swap_record.phase == RESUMING:
        return _finish_restore(swap)
    if swap_record.phase == COMMITTING and old and old.is_up:
        raise BrainError(f"{old.name} was replaced and has been started again by hand; stop it, and run again")
    may_serve = swap_record.phase == STARTING and new and new.has_run and not (old and old.is_up)
    # The new container may have served for days since, so one that works is never rewound.
    if swap_record.phase == COMMITTING or (may_serve and not _memory_went_back(swap, new, old) and _passes_gate(swap)):
        swap.commit()
        return "an interrupted deploy was finished"
    swap.put_back()
    message = "an interrupted deploy was undone"
    if swap.outcome.set_aside:
        message += f"; what its new container wrote is in {swap.outcome.set_aside}"
    try:
        swap.revive()
    except BrainError as error:
        # Its data is whole again, so this run's plan may take it from here: with another port, say.
        message += f", but the old container did not come back: {error}"
        if swap_record.old and swap_record.revive_old:
            session.engine.set_restart_policy(swap_record.old, RESTART_POLICY)
    session.clear_swap(swap_record.name)
    session.journal.add(swap_record.name, "undone", message)
    return message


def _finish_restore(swap: Swap) -> str:
    resume(swap)
    outcome = swap.outcome
    if outcome.result != DONE:
        return f"an interrupted restore was undone: {outcome.error}"
    message = "an interrupted restore was finished"
    if outcome.set_aside:
        message += f"; the data before is in {outcome.set_aside}"
    swap.session.journal.add(swap.name, "restored", message)
    return message


def _memory_went_back(swap: Swap, new: Container | None, old: Container | None) -> bool:
    """Whether the swap was part of a token change that was undone. Its new container would look ready all the same."""
    memory = swap.engine.inspect(swap.session.layout.container(MEMORY))
    if not (memory and new and old and swap.swap_record.revive_old):
        return False
    memory_auth = MemoryAuth(memory.spec)
    return memory_auth.refuses(new.spec) and not memory_auth.refuses(old.spec)


def _passes_gate(swap: Swap) -> bool:
    try:
        swap.start_new().settle()
    except NotReady:
        return False
    except EngineError as error:
        # An engine that does not answer says nothing about the container. One that refuses the start does.
        if error.status is None:
            raise
        return False
    return True


def resume(swap: Swap) -> None:
    """Start a container on restored data, if it ran before. If it fails, it gets its own data back. Safe to repeat."""
    session, swap_record, outcome = swap.session, swap.swap_record, swap.outcome
    container = swap_record.old if swap_record.old and session.engine.inspect(swap_record.old) else None
    try:
        if swap_record.phase != RESUMING:
            swap.enter(RESUMING)
        if container:
            session.engine.set_restart_policy(container, swap_record.old_restart_policy)
        if container and swap_record.old_status in WAS_UP:
            session.request.progress(swap_record.name, "starting")
            start_alone(session, container, swap_record.store)
            Gate(session.engine, session.host, swap_record.name, container).pass_through()
    except BrainError as error:
        if container:
            outcome.log = last_log_lines(session, container)
            swap.stop_old()
        swap.undo(f"it does not run on the restored data: {error}")
        return
    outcome.result, outcome.set_aside = DONE, str(swap.data.keep_snapshot_as(BEFORE_RESTORE) or "")
    session.clear_swap(swap_record.name)
