"""Give an instance a new credential. The host saves the outcome of each step before the next begins."""

from __future__ import annotations

import time

from .._errors import BrainError
from .slot import Slot
from .store import CredentialRefused, KeysForbidden, ReplyLost


def mint(slot: Slot) -> None:
    """The slot's newest lease covers this attempt. It stays open only if the outcome is unknown."""
    try:
        slot.pending = slot.store.mint(slot.account)
    except ReplyLost as error:
        raise BrainError(f"{error} Run again: that retires what it made, and finishes the work.") from error
    except KeysForbidden as forbidden:
        slot.record.leases.pop()
        _do_without_a_key(slot, forbidden)
    except BrainError:
        slot.record.leases.pop()
        raise
    else:
        slot.record.leases.pop()
        slot.record.keys_forbidden = False
        if slot.pending.id:
            slot.record.issued[slot.pending.id] = time.time()


def prove(slot: Slot) -> None:
    try:
        if slot.pending:
            slot.store.prove(slot.account, slot.pending, fresh=True)
    except CredentialRefused as error:
        slot.pending = None
        raise BrainError(f"{error}, so it was not delivered") from error


def _do_without_a_key(slot: Slot, forbidden: KeysForbidden) -> None:
    slot.record.keys_forbidden = True
    slot.changes += forbidden.changes
    slot.pending = slot.supplied
    if slot.pending is None:
        slot.warnings.append(str(forbidden))
        copy = f"Copy the file that gcloud names to {slot.holding.supplied_path} with mode 0600, and run this again."
        slot.steps += [*forbidden.steps, *([copy] if slot.identity.impersonator else [])]
