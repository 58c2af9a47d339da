"""What a host remembers that labels cannot hold. Change FORMAT, and migrate in `_read`, when a shape changes."""

from __future__ import annotations

import json
import re
import secrets
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from .._errors import BrainError
from .._files.claims import Claims
from .._files.jsonfile import Damaged, check_format, load_stored, shaped

T = TypeVar("T")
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
    return _read(path, State, _odd_in_state) or State()


def load_intents(directory: Path) -> dict[str, Intent]:
    paths = sorted(directory.glob("*.json"))
    found = (_read(path, Intent, partial(_odd_in_intent, path.stem)) for path in paths)
    return {intent.name: intent for intent in found if intent}


def _read(path: Path, kind: type[T], odd_in: Callable[[T], Iterator[str]]) -> T | None:
    """`odd_in` names the places whose types are right, and whose values no run would write."""
    try:
        written_as, stored = load_stored(path.read_bytes())
        check_format(path, written_as, FORMAT)
        document: T = shaped(stored, kind)
        if place := next(odd_in(document), None):
            raise Damaged(place)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise BrainError(f"cannot read {path}: {error.strerror}; run as brain_user") from error
    except Damaged as damage:
        raise BrainError(f"{path} is {damage}; restore it from a backup, or move it aside to start afresh") from None
    return document


def _odd_in_state(state: State) -> Iterator[str]:
    if not state.secret.isascii():
        yield "secret"
    if any(len(claim) != 2 for claims in state.claims.values() for claim in claims.values()):
        yield "claims"
    if not all(re.fullmatch("[0-9]{1,5}", port) and len(entry) == 2 for port, entry in state.serve.items()):
        yield "serve"
    yield from (f"instances.{name}.history" for name, record in state.instances.items() if _has_odd_history(record))


def _odd_in_intent(name: str, intent: Intent) -> Iterator[str]:
    if intent.name != name:
        yield "name"
    if not intent.store.startswith("/"):
        yield "store"
    if any(len(move) != 2 for move in intent.moves):
        yield "moves"
    if _has_odd_history(intent.record):
        yield "record.history"


def _has_odd_history(record: Record) -> bool:
    return any(not entry.keys() >= {"image", "image_id", "snapshot", "replaced"} for entry in record.history)
