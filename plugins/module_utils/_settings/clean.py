"""The options of `clean`."""

from __future__ import annotations

from dataclasses import dataclass

from . import values
from .fields import accepts, setting

SET_ASIDE, SNAPSHOT, ARCHIVE, IMAGE, REMOVED_BRAIN, VOLUME = (
    "set-aside",
    "snapshot",
    "archive",
    "image",
    "removed-brain",
    "volume",
)
# The others hold the only copy of someone's data, so each has to be named.
KINDS_IN_BULK = (SET_ASIDE, SNAPSHOT, ARCHIVE, IMAGE)


def _kinds(raw: object) -> tuple[str, ...]:
    return tuple(map(values.one_of(*KINDS_IN_BULK), values.names(raw)))


@dataclass(frozen=True)
class CleanOptions:
    """What to delete. With nothing selected, `clean` only lists."""

    PLAYBOOKS = ("clean",)

    clean_names: tuple[str, ...] = setting(values.names, "Items to delete, by their names in the listing.", ())
    clean_all: tuple[str, ...] = setting(
        accepts(type=["array", "string"])(_kinds), f"Kinds to delete every item of: {', '.join(KINDS_IN_BULK)}.", ()
    )
    clean_older_than: int = setting(values.integer(0, 36500), "Of those kinds, only items this many days old.", 0)
