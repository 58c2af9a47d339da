"""What a host remembers that labels cannot hold. A run edits `session.state` in place, then calls `session.save`."""

from __future__ import annotations

import re
import secrets
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._base.clock import is_time_stamp
from .._files.claims import Claims
from .._settings.contract import MEMORY
from .._settings.validate import without_conflicts
from .companions import CompanionRecord
from .documents import read_document
from .identities import IdentityRecords
from .images import ImageRecords
from .offboarding import OffboardRecord
from .rotation import RotationRecords
from .secrets import SecretHistory


@dataclass(frozen=True)
class EarlierImage:
    """An image that a container ran, and the snapshot of its data from when that image was replaced."""

    image: str
    # Empty for data that another tool left, whose image is unknown.
    image_id: str
    snapshot: str
    replaced: str
    # The run that replaced it, by which a rollback finds a whole rollout. Format 1 has none.
    run: str = ""

    def damaged_fields(self) -> Iterator[str]:
        if not self.snapshot.startswith("/") or "\0" in self.snapshot:
            yield "snapshot"
        if not is_time_stamp(self.replaced):
            yield "replaced"


@dataclass
class InstanceRecord:
    """One instance, or memory. It outlives the container."""

    ALWAYS_STORED = (
        *("port", "address", "settings", "inventory", "image", "image_id", "secrets_file"),
        *("declared", "adopted", "baseline", "history"),
    )

    port: int | None = None
    address: str | None = None
    # The settings in force, and those that the inventory last declared. They differ after `brainctl up` or under hold.
    settings: dict[str, Any] = field(default_factory=dict)
    inventory: dict[str, Any] | None = None
    image: str = ""
    image_id: str = ""
    # The secrets file that the live container has values from, if any.
    secrets_file: str = ""
    # The aspects of the live container that the inventory asked for, so that their removal is its doing too.
    declared: list[str] = field(default_factory=list)
    # The id of a container that another tool started, and fingerprints of the differences that it may keep.
    adopted: str = ""
    baseline: dict[str, str] = field(default_factory=dict)
    # Oldest first.
    history: list[EarlierImage] = field(default_factory=list)
    # Each robot id under which it has used memory, with its customer at that time. The operator's is empty.
    lessons: dict[str, str] = field(default_factory=dict)

    def damaged_fields(self) -> Iterator[str]:
        if self.port is not None and not 0 < self.port < 65536:
            yield "port"


@dataclass
class MovedBrain:
    """What a customer's brain left on this host when it moved to another."""

    data: str
    # Memory has lessons under these.
    robot_ids: list[str]


@dataclass
class Features:
    """The sections that operations other than a deploy keep. The names are the stored keys."""

    images: ImageRecords = field(default_factory=ImageRecords)
    identities: IdentityRecords = field(default_factory=IdentityRecords)
    rekey: RotationRecords = field(default_factory=RotationRecords)
    brain_v42: CompanionRecord = field(default_factory=CompanionRecord)
    agentibrain: CompanionRecord = field(default_factory=CompanionRecord)
    # By customer.
    offboarded: dict[str, OffboardRecord] = field(default_factory=dict)
    moved_away: dict[str, list[MovedBrain]] = field(default_factory=dict)


@dataclass
class State:
    ALWAYS_STORED = ("secret", "settings", "instances", "claims", "serve", "requested_images", "features")

    # The key of this host's fingerprints.
    secret: str = field(default_factory=lambda: secrets.token_hex(32))
    settings: dict[str, Any] = field(default_factory=dict)
    instances: dict[str, InstanceRecord] = field(default_factory=dict)
    claims: dict[str, Claims] = field(default_factory=dict)
    # Our Serve entries by port: [instance, target].
    serve: dict[str, list[str]] = field(default_factory=dict)
    # By reference: the id of an image that was built because the inventory changed, and so is not "from elsewhere".
    requested_images: dict[str, str] = field(default_factory=dict)
    secret_history: SecretHistory = field(default_factory=SecretHistory)
    features: Features = field(default_factory=Features)
    # By instance name, or "" for the host: the lasting notes that a run has shown, and so does not repeat.
    standing_notes: dict[str, list[str]] = field(default_factory=dict)

    def damaged_fields(self) -> Iterator[str]:
        if not self.secret.isascii():
            yield "secret"
        if any(len(claim) != 2 for claims in self.claims.values() for claim in claims.values()):
            yield "claims"
        if not all(re.fullmatch("[0-9]{1,5}", port) and len(entry) == 2 for port, entry in self.serve.items()):
            yield "serve"


def load_state(path: Path) -> State:
    return read_document(path, State) or State()


def stored_settings(state: State, names: Iterable[str]) -> dict[str, Any]:
    """Raw settings for `parse_host`, with those of the named instances that the state knows."""
    wanted = set(names) - {MEMORY}
    records = {name: record for name, record in state.instances.items() if name in wanted and record.settings}
    in_inventory = {
        name for name, each in records.items() if each.inventory and each.inventory.get("state") != "absent"
    }
    instances = without_conflicts({name: record.settings for name, record in records.items()}, in_inventory)
    return {**state.settings, "instances": instances}
