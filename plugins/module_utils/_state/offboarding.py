"""The `offboarded` section of a host's state: the customers that have left, so that none comes back unasked."""

from __future__ import annotations

from dataclasses import dataclass, field

EXPORT_PENDING = "pending"


@dataclass
class DepartedBrain:
    robot_id: str
    # Whether memory may hold lessons under that robot id.
    used_memory: bool = True


@dataclass
class OffboardRecord:
    """It is saved before the first change, so that a later run finishes the same work."""

    begun: str
    who: str
    brains: dict[str, DepartedBrain]
    # What is to be deleted on the host. The records that led to these paths go too.
    paths: list[str] = field(default_factory=list)
    # For the receipt.
    removed: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    # Where the controller put their data, or EXPORT_PENDING until it has.
    export: str = ""
    # When the deletion of data began, and when everything was done.
    erasing: str = ""
    finished: str = ""


def departed_brains(records: dict[str, OffboardRecord]) -> dict[str, str]:
    """By instance name, the customer that it left with."""
    return {name: customer for customer, record in records.items() for name in record.brains}
