"""Snapshot and rewind a data directory. A snapshot is the whole directory, taken with its writer dead."""

from __future__ import annotations

from pathlib import Path

from .._base.errors import BrainError
from .._docker.helper import Helpers
from .._files import space
from .._files.atomic import make_directory, rename
from .._files.layout import Account
from .._state.swaps import SwapRecord

SNAPSHOT, EMPTY, NEWER = "snapshot", "empty", "newer"
_SPARE_BYTES = 16 * 2**20


def require_room(helpers: Helpers, image: str, store: Path, copies: int) -> None:
    """`copies` is how many snapshots may be under way at once."""
    try:
        listing = helpers.run(image, store.parent, "du", "-sk", "--", store)
    except BrainError:
        # du fails when a file goes while it counts, as a live store's do.
        listing = helpers.run(image, store.parent, "du", "-sk", "--", store)
    space.require_room(int(listing.split()[0]) * 1024 + _SPARE_BYTES * copies, store, "a snapshot")


def take_snapshot(helpers: Helpers, image: str, swap_record: SwapRecord) -> None:
    """The snapshot has its name only once it is whole and on the disk."""
    rename(_stage(helpers, image, swap_record, swap_record.store), swap_record.beside_data(SNAPSHOT))


def restore_snapshot(helpers: Helpers, image: str, swap_record: SwapRecord) -> None:
    """Set the store aside for good, and put a copy of the seed in its place. `rewind` undoes it from any point."""
    staging = _stage(helpers, image, swap_record, swap_record.seed)
    rename(Path(swap_record.store), swap_record.beside_data(NEWER))
    rename(staging, Path(swap_record.store))


def _stage(helpers: Helpers, image: str, swap_record: SwapRecord, source: str) -> Path:
    staging = swap_record.beside_data("partial")
    copy_and_sync = 'cp -a --reflink=auto -- "$1" "$2" && find "$2" \\( -type f -o -type d \\) -exec sync -- {} +'
    helpers.run(image, staging.parent, "sh", "-c", copy_and_sync, "sh", source, staging)
    return staging


def rewind(swap_record: SwapRecord, account: Account) -> Path | None:
    """Put the store back as it was, by renames alone and safely repeated. Returns where the newer one now is."""
    store, snapshot, aside = (
        Path(swap_record.store),
        swap_record.beside_data(SNAPSHOT),
        swap_record.beside_data("failed"),
    )
    if (swap_record.rewind == SNAPSHOT and snapshot.exists()) or (swap_record.rewind == EMPTY and any(store.glob("*"))):
        if store.exists() and not aside.exists():
            rename(store, aside)
        if swap_record.rewind == SNAPSHOT:
            rename(snapshot, store)
    if swap_record.rewind == EMPTY:
        make_directory(store, account)
    return aside if aside.exists() else None


def move_folders(helpers: Helpers, image: str, shared: Path, moves: list[list[str]]) -> None:
    """Move each [source, destination] that has not moved yet. Only root can give root's folders another parent."""
    for source, destination in moves:
        if Path(source).exists() and not Path(destination).exists():
            helpers.run(image, shared, "mv", "-T", "-n", "--", source, destination)


def demote(snapshot: Path) -> Path:
    """Give a snapshot the name of an unfinished copy, which any later run removes."""
    partial = snapshot.with_name(".partial-".join(snapshot.name.rsplit(f".{SNAPSHOT}-", 1)))
    if snapshot.exists():
        rename(snapshot, partial)
    return partial


def discard(helpers: Helpers, image: str, directory: Path) -> None:
    if directory.exists():
        helpers.run(image, directory.parent, "rm", "-rf", "--", directory)
