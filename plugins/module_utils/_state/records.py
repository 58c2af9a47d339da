"""What a host remembers that labels cannot hold. Change FORMAT, and migrate in `_read`, when a shape changes."""

from __future__ import annotations

import json
import secrets
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._errors import BrainError
from .._files.claims import Claims

FORMAT = 1


@dataclass
class Record:
    """One instance, or memory. It outlives the container."""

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
    # Earlier images, oldest first: {image, image_id, snapshot, replaced}.
    history: list[dict[str, str]] = field(default_factory=list)


@dataclass
class State:
    secret: str = field(default_factory=lambda: secrets.token_hex(32))
    settings: dict[str, Any] = field(default_factory=dict)
    instances: dict[str, Record] = field(default_factory=dict)
    claims: dict[str, Claims] = field(default_factory=dict)
    # Our Serve entries by port: [instance, target].
    serve: dict[str, list[str]] = field(default_factory=dict)
    # By reference: the id of an image that was built because the inventory changed, and so is not "from elsewhere".
    requested_images: dict[str, str] = field(default_factory=dict)
    # A section for each other feature, such as identities.
    features: dict[str, Any] = field(default_factory=dict)


@dataclass
class Intent:
    """A container swap in progress, synced to disk before each step so that any later run can finish or undo it."""

    name: str
    phase: str
    new: str
    old: str | None
    old_status: str
    old_restart_policy: str
    store: str
    stamp: str
    record: Record
    why: str
    # How the store is put back: "snapshot", "empty", or "" when the image stays and so the store can.
    rewind: str = ""
    moves: list[list[str]] = field(default_factory=list)
    revive_old: bool = True
    old_started_at: str = ""
    # A directory whose copy replaces the store once the snapshot is taken.
    seed: str = ""

    def beside_store(self, kind: str) -> Path:
        return Path(f"{self.store}.{kind}-{self.stamp}")


def dump(document: State | Intent) -> str:
    return json.dumps({"format": FORMAT, **vars(document)}, default=vars)


def load_state(path: Path) -> State:
    if (stored := _read(path)) is None:
        return State()
    return State(**{**stored, "instances": {name: Record(**record) for name, record in stored["instances"].items()}})


def load_intents(directory: Path) -> dict[str, Intent]:
    found = filter(None, map(_read, sorted(directory.glob("*.json"))))
    return {stored["name"]: Intent(**{**stored, "record": Record(**stored["record"])}) for stored in found}


def _read(path: Path) -> dict[str, Any] | None:
    try:
        stored: dict[str, Any] = json.loads(path.read_bytes())
        written_as = int(stored.pop("format"))
    except FileNotFoundError:
        return None
    except OSError as error:
        raise BrainError(f"cannot read {path}: {error.strerror}; run as brain_user") from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise BrainError(f"{path} is damaged; restore it from a backup, or move it aside to start afresh") from error
    if written_as > FORMAT:
        raise BrainError(f"{path} has format {written_as} and this release reads {FORMAT}; upgrade binabik.brain")
    return stored
