"""Bound what deploys leave behind. Stores that were set aside after a failure are never pruned."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from . import stores

if TYPE_CHECKING:
    from .._host.session import Session


def prune(session: Session) -> None:
    _prune_snapshots(session)
    _prune_copies(session)


def _prune_snapshots(session: Session) -> None:
    keep = session.host.keep
    for name, record in list(session.state.instances.items()):
        if expired := record.history[:-keep]:
            for entry in expired:
                stores.discard(session.helpers, record.image_id, Path(entry["snapshot"]))
            session.save_record(name, replace(record, history=record.history[-keep:]))


def _prune_copies(session: Session) -> None:
    """A copy stays for as long as any container, running or not, mounts it."""
    mounted = {source for listed in session.engine.listing() for source in listed.reads}
    for copy in session.layout.copies.glob("*.yaml"):
        if str(copy) not in mounted:
            copy.unlink()
