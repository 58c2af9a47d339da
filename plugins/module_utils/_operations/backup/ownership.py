"""Fit an archive to whose brains are on the host now: since it was taken, some were renamed and some customers left."""

from __future__ import annotations

from dataclasses import replace

from ..._base.clock import now
from ..._session.session import Session
from ..._state.offboarding import departed_brains
from .archive import SETTINGS, Archive
from .parts import BRAIN, customer_of, instance_of, owner_of_secret


def as_of_today(session: Session, archive: Archive) -> tuple[Archive, dict[str, str]]:
    """The archive with its parts under their present names, and the parts that were left out, each with the reason.

    A run that names its brains leaves none out.
    """
    new_names = _new_names(session, archive)
    left_out = {}
    for part in archive.sizes if not session.host.only else ():
        if reason := _reason_to_leave_out(session, archive, part, new_names.get(part, part)):
            left_out[part] = reason
    # The host has a renamed brain's record and secrets already, under its new name.
    gone = left_out.keys() | new_names.keys()
    instances = {name: saved for name, saved in archive.metadata.instances.items() if BRAIN + name not in gone}
    fitted = replace(
        archive,
        metadata=replace(archive.metadata, instances=instances),
        sizes={new_names.get(part, part): size for part, size in archive.sizes.items() if part not in left_out},
        settings={
            key: each for key, each in archive.settings.items() if owner_of_secret(f"{SETTINGS}/{key}") not in gone
        },
        stored_as={new: old for old, new in new_names.items()},
    )
    return fitted, {new_names.get(part, part): reason for part, reason in left_out.items()}


def _new_names(session: Session, archive: Archive) -> dict[str, str]:
    """By part. A rename that this host has not carried out yet is left to the next deploy."""
    records = session.state.instances
    former = {name: record.settings.get("renamed_from") for name, record in records.items()}
    former.update({each.name: each.renamed_from for each in session.host.present if each.name in records})
    return {
        BRAIN + old: BRAIN + name
        for name, old in former.items()
        if old and old not in records and BRAIN + old in archive.sizes and BRAIN + name not in archive.sizes
    }


def _reason_to_leave_out(session: Session, archive: Archive, part: str, present_part: str) -> str:
    """Why the part's data must not come back unasked, if it must not."""
    offboarded, name = session.state.features.offboarded, instance_of(present_part) or ""
    owner = customer_of(archive.metadata, part)
    # A brain may have become a customer's only after the backup.
    departed = owner or departed_brains(offboarded).get(name, "")
    if departed in offboarded and archive.metadata.taken <= (offboarded[departed].finished or now()):
        return f"{departed} was offboarded"
    record = session.state.instances.get(name)
    if name and record is None and _has_moved_away(session, name, archive.metadata.taken):
        return "it has moved to another host"
    present_owner = record.settings.get("customer") if record else None
    if owner and present_owner and owner != present_owner:
        return f"it holds {owner}'s data, and the brain is now {present_owner}'s"
    return ""


def _has_moved_away(session: Session, name: str, since: str) -> bool:
    moves = (each for each in session.journal.entries() if (each["subject"], each["what"]) == (name, "moved"))
    return any(each["when"] >= since for each in moves)
