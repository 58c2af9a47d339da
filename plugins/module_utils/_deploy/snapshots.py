"""Snapshot, replace and rewind a data directory. A snapshot is the whole directory as it was with no writer running."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from .._base.errors import BrainError
from .._docker.helper import Helpers
from .._files import space
from .._files.atomic import make_directory, rename
from .._session.session import Session

# Copies lie beside the data directory as <name>.<kind>-<stamp>. These are the kinds.
SNAPSHOT, PARTIAL, FAILED, NEWER, BEFORE_RESTORE = "snapshot", "partial", "failed", "newer", "before-restore"
# In a swap record, in place of SNAPSHOT: the data directory was empty before the swap.
EMPTY = "empty"
_SPARE_BYTES = 16 * 2**20


@dataclass(frozen=True)
class DataDirectory:
    """A data directory, and the copies that one operation makes beside it. Its files belong to root."""

    session: Session
    path: Path
    # Ends the name of each copy.
    stamp: str
    # For the helper container that reads and writes the files.
    image: str

    def beside(self, kind: str) -> Path:
        return Path(f"{self.path}.{kind}-{self.stamp}")

    @property
    def staging(self) -> Path:
        """Where a copy is put together. If this run is killed, the next one removes it."""
        return self.beside(PARTIAL)

    @property
    def snapshot(self) -> Path:
        return self.beside(SNAPSHOT)

    def require_room(self, copies: int = 1) -> None:
        """Refuse unless a snapshot fits. `copies` is how many snapshots may be under way at once."""
        try:
            listing = self._run("du", "-sk", "--", self.path)
        except BrainError:
            # du fails when a file is deleted while it counts, which a running brain may do.
            listing = self._run("du", "-sk", "--", self.path)
        space.require_room(int(listing.split()[0]) * 1024 + _SPARE_BYTES * copies, self.path, "a snapshot")

    def _run(self, *command: str | Path) -> str:
        return self.session.helpers.run(self.image, self.path.parent, *command)

    def take_snapshot(self) -> None:
        """Call it with no writer running. The snapshot gets its name only once it is whole and on the disk."""
        self.stage(self.path)
        rename(self.staging, self.snapshot)

    def stage(self, source: Path) -> None:
        """Copy `source`, a directory with the same parent, to `staging`."""
        copy_and_sync = 'cp -a --reflink=auto -- "$1" "$2" && find "$2" \\( -type f -o -type d \\) -exec sync -- {} +'
        self._run("sh", "-c", copy_and_sync, "sh", source, self.staging)

    def replace_contents(self, incoming: Path, outgoing: Path) -> None:
        """Put `incoming` in use, and keep the present contents as `outgoing`. Both lie beside the data directory.

        Call it with no writer running. After a kill at any point, the same call finishes the job.
        """
        if incoming.exists():
            if self.path.exists() and not outgoing.exists():
                rename(self.path, outgoing)
            rename(incoming, self.path)

    def rewind(self) -> Path | None:
        """Put the snapshot back in use, if there is one. Returns where the newer data is kept. Safe to repeat."""
        aside = self.beside(FAILED)
        self.replace_contents(self.snapshot, aside)
        return aside if aside.exists() else None

    def empty(self) -> Path | None:
        """Start afresh with an empty directory. Returns where the contents are kept, if any. Safe to repeat."""
        aside = self.beside(FAILED)
        if any(self.path.glob("*")) and not aside.exists():
            rename(self.path, aside)
        make_directory(self.path, self.session.layout.account)
        return aside if aside.exists() else None

    def keep_snapshot_as(self, kind: str) -> Path | None:
        """Give the snapshot a name that is never pruned, and return that. An empty one is dropped. Safe to repeat."""
        kept = self.beside(kind)
        if any(self.snapshot.glob("*")):
            rename(self.snapshot, kept)
        elif self.snapshot.exists():
            self.snapshot.rmdir()
        return kept if kept.exists() else None

    def discard(self, copy: Path) -> None:
        discard(self.session.helpers, self.image, copy)


def mark_for_removal(snapshot: Path) -> Path:
    """Give a snapshot the name of an unfinished copy, which any later run removes. Returns the new path."""
    partial = snapshot.with_name(f".{PARTIAL}-".join(snapshot.name.rsplit(f".{SNAPSHOT}-", 1)))
    if snapshot.exists():
        rename(snapshot, partial)
    return partial


def discard(helpers: Helpers, image: str, directory: Path) -> None:
    if directory.exists():
        helpers.run(image, directory.parent, "rm", "-rf", "--", directory)
