"""The `images` section of a host's state: what was built from which sources, and which brains are pinned."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from .._base.clock import is_time_stamp


@dataclass(frozen=True)
class Pin:
    """Keeps a brain on the image that it has, whatever its reference points at."""

    ALWAYS_STORED = ("left", "ahead_of")

    reference: str
    image_id: str
    # After a rollback: the image that it left.
    left: str = ""
    # During an update: the image that the reference still points at. The pin ends when that changes.
    ahead_of: str = ""

    @property
    def why(self) -> str:
        return "rolled back" if self.left else "ahead of its tag, since an update did not finish"


@dataclass(frozen=True)
class DeferredImage:
    """An update or rollback that a busy or held brain has yet to get. The next run that selects it applies it."""

    reference: str
    image_id: str
    # It counts only while the brain still runs this image.
    replaces: str


@dataclass(frozen=True)
class UpdateAttempt:
    """An update that began to deploy new images, whether or not any brain kept them."""

    at: str
    run: str
    image_ids: list[str]

    def damaged_fields(self) -> Iterator[str]:
        if not is_time_stamp(self.at):
            yield "at"


@dataclass
class StoredSources:
    """The inventory's `brain_sources`, less its logins, for `brainctl`."""

    ALWAYS_STORED = ("declared", "builds")
    MAY_BE_EMPTY = True

    declared: dict[str, Any] = field(default_factory=dict)
    builds: bool = True


@dataclass
class ImageRecords:
    # By instance name.
    pins: dict[str, list[Pin]] = field(default_factory=dict)
    deferred: dict[str, DeferredImage] = field(default_factory=dict)
    last_update: UpdateAttempt | None = None
    # By reference: the id of an image that has not passed the gate.
    unproven: dict[str, str] = field(default_factory=dict)
    # By reference: [context digest, image id], for changed sources that gave the same image.
    equivalent: dict[str, list[str]] = field(default_factory=dict)
    # By target, brain or memory: the fingerprint of the `brain_sources` that it was last built from.
    supplied: dict[str, str] = field(default_factory=dict)
    # By repository: [url, ref], as the inventory last declared them.
    declared: dict[str, list[str]] = field(default_factory=dict)
    sources: StoredSources = field(default_factory=StoredSources)

    def damaged_fields(self) -> Iterator[str]:
        for name, pairs in (("equivalent", self.equivalent), ("declared", self.declared)):
            yield from (f"{name}.{key}" for key, pair in pairs.items() if len(pair) != 2)
