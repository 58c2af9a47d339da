"""Finish or undo the swaps that an earlier run left half done."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from .._docker.engine import EngineError
from .._docker.spec import RESTART_POLICY, Container
from .._errors import BrainError
from .._files.scraps import half_moved_clones
from .._images.git import Git
from .._images.mending import mend
from .._images.settings import Sources
from .._parallel import in_parallel
from .._plan.memory import Door
from .._settings.contract import MEMORY
from .._state.records import Intent
from .gate import NotReady
from .outcome import DONE
from .resuming import RESUMING, resume
from .retention import prune
from .swap import COMMITTING, STARTING, Swap

if TYPE_CHECKING:
    from .._host.session import Session


def recover(session: Session, intents: dict[str, Intent]) -> dict[str, str]:
    """What was done for each instance. Memory goes first, so that brains find it when they start."""
    # So do the directories that brains share, which no instance's name can be taken for.
    done = {name: _recover(session, intent) for name, intent in intents.items() if name == MEMORY or "." in name}
    brains = [name for name in intents if name not in done]
    recovered = in_parallel(lambda name: _recover(session, intents[name]), brains, session.host.parallel)
    done.update(zip(brains, recovered, strict=True))
    with suppress(BrainError, OSError):  # The next deploy prunes again, and says why it cannot.
        prune(session)
    for clone in half_moved_clones(session.layout):
        with suppress(BrainError, OSError):  # So does the next build.
            mend(Git(session, Sources(), clone))
    return done


def _recover(session: Session, intent: Intent) -> str:
    swap, new = Swap(session, intent), session.engine.inspect(intent.new)
    old = session.engine.inspect(intent.old) if intent.old else None
    for container in filter(None, (new, old)):
        session.hide_secrets_of(container)
    if intent.phase == RESUMING:
        return _resume(swap)
    if intent.phase == COMMITTING and old and old.is_up:
        raise BrainError(f"{old.name} was replaced and has been started again by hand; stop it, and run again")
    may_serve = intent.phase == STARTING and new and new.has_run and not (old and old.is_up)
    # The new container may have served for days since, so one that works is never rewound.
    if intent.phase == COMMITTING or (may_serve and not _memory_went_back(swap, new, old) and _works(swap)):
        swap.commit()
        return "an interrupted deploy was finished"
    swap.put_back()
    message = "an interrupted deploy was undone"
    if swap.outcome.set_aside:
        message += f"; what its new container wrote is in {swap.outcome.set_aside}"
    try:
        swap.revive()
    except BrainError as error:
        # Its store is whole again, so this run's plan may take it from here: with another port, say.
        message += f", but the old container did not come back: {error}"
        if intent.old and intent.revive_old:
            session.engine.set_restart_policy(intent.old, RESTART_POLICY)
    session.clear_intent(intent.name)
    session.journal.add(intent.name, "undone", message)
    return message


def _resume(swap: Swap) -> str:
    resume(swap)
    outcome = swap.outcome
    if outcome.result != DONE:
        return f"an interrupted restore was undone: {outcome.error}"
    message = "an interrupted restore was finished"
    if outcome.set_aside:
        message += f"; the data before is in {outcome.set_aside}"
    swap.session.journal.add(swap.intent.name, "restored", message)
    return message


def _memory_went_back(swap: Swap, new: Container | None, old: Container | None) -> bool:
    """Whether the swap was part of a token change that was undone. Its new container would look ready all the same."""
    memory = swap.engine.inspect(swap.session.layout.container(MEMORY))
    if not (memory and new and old and swap.intent.revive_old):
        return False
    door = Door(memory.spec)
    return door.refuses(new.spec) and not door.refuses(old.spec)


def _works(swap: Swap) -> bool:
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
