"""Snapshot, replace and rewind a data directory. A snapshot is the whole directory as it was with no writer running."""

from __future__ import annotations

import inspect
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from .._base.clock import unique_stamp
from .._base.errors import BrainError
from .._docker.helper import Seen, Standby, execute
from .._files import space
from .._files.atomic import rename
from .._files.disk import Disk, mounts_within
from .._session.session import Session
from .._settings.contract import MEMORY
from .._state.swaps import SNAPSHOT as SNAPSHOT
from . import data_copy

# Copies lie beside the data directory as <name>.<kind>-<stamp>. These are the kinds, besides SNAPSHOT.
PARTIAL = "partial"
FAILED, NEWER, MOVED, BEFORE_RESTORE, BEFORE_DEPLOY = "failed", "newer", "moved", "before-restore", "before-deploy"
_SPARE_BYTES = 16 * 2**20
# Less than this is copied in a few milliseconds, so copying it ahead would gain nothing.
_SMALL_BYTES, _SMALL_COUNT = 2**21, 32


@dataclass(frozen=True)
class DataDirectory:
    """A data directory, and the copies that one operation makes beside it. Its files belong to root."""

    session: Session
    path: Path
    # Ends the name of each copy.
    stamp: str
    # For the helper container that reads and writes the files. It needs python3.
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

    @property
    def _stays_put(self) -> bool:
        """A mount point cannot be renamed, and a mount inside would move with the directory, so those are copied.

        So is a directory that someone moved and linked to while its swap was interrupted.
        """
        return self.path.is_symlink() or bool(mounts_within(self.path))

    def require_room(self, copies: int = 1) -> tuple[int, int]:
        """Refuse unless a snapshot fits, with a margin for each of `copies` at once. Returns its bytes and entries."""
        size, count = self.run(data_copy, "measure", self.path)
        # A directory that cannot be renamed is copied once more by an undo.
        needed = size * (2 if self._stays_put else 1) + _SPARE_BYTES * copies
        space.require_room(needed, self.path.parent, "a snapshot")
        return size, count

    def copy_ahead(self, copies: int = 1) -> Standby:
        """Check for room and copy the data while its writer runs. Give the result to `take_snapshot`, or close it."""
        size, count = self.require_room(copies)
        ahead = "ahead" if size > _SMALL_BYTES or count > _SMALL_COUNT else ""
        command = _command(data_copy, "copy_in_two_steps", self.path, self.staging, ahead)
        copier = Standby(self.session.engine, self.session.helpers.container(self.image, self.path.parent), *command)
        if not copier.ask():
            copier.close()
            # It cannot say why. This fails in the same way and does, or else leaves `take_snapshot` less to write.
            self.run(data_copy, "copy_ahead", self.path, self.staging)
        return copier

    def take_snapshot(self, copier: Standby | None = None) -> None:
        """Call it with no writer running. The snapshot gets its name only once it is whole and on the disk."""
        if not (copier and copier.ask()):
            self.run(data_copy, "copy", self.path, self.staging)
        self._rename(self.staging, self.snapshot)

    def stage(self, source: Path) -> None:
        """Copy a directory that has no writer to `staging`."""
        self.run(data_copy, "copy", source, self.staging, sees=tuple(sorted({self.path.parent, source.parent})))

    def replace_contents(self, incoming: Path, outgoing: Path) -> None:
        """Put `incoming` in use, and keep the present contents as `outgoing`. Both lie beside the data directory.

        Call it with no writer running. After a kill at any point, the same call finishes the job.
        """
        if not incoming.exists():
            return
        self._set_aside(outgoing)
        if self._stays_put:
            self.run(data_copy, "copy", incoming, self.path)
            self.discard(self._rename(incoming, self._new_partial()))
        else:
            self._rename(incoming, self.path)

    def _set_aside(self, outgoing: Path) -> None:
        if outgoing.exists() or not self.path.exists():
            return
        if self._stays_put:
            self.run(data_copy, "copy", self.path, partial := self._new_partial())
            self._rename(partial, outgoing)
        else:
            self._rename(self.path, outgoing)

    def _new_partial(self) -> Path:
        return Path(f"{self.path}.{PARTIAL}-{unique_stamp()}")

    def rewind(self) -> Path | None:
        """Put the snapshot back in use, if there is one. Returns where the newer data is kept. Safe to repeat."""
        aside = self.beside(FAILED)
        self.replace_contents(self.snapshot, aside)
        return aside if aside.exists() else None

    def set_aside_as(self, kind: str) -> Path | None:
        """Take all of the contents out of use. Returns where they are kept, if there were any. Safe to repeat."""
        aside = self.beside(kind)
        if Disk().has_entries(self.path):
            self._set_aside(aside)
            if self._stays_put:
                self.run(data_copy, "clear", self.path)
        return aside if aside.exists() else None

    def keep_snapshot_as(self, kind: str) -> Path | None:
        """Give the snapshot a name that is never pruned, and return that. An empty one is dropped. Safe to repeat."""
        kept = self.beside(kind)
        if Disk().has_entries(self.snapshot):
            self._rename(self.snapshot, kept)
        self.discard(self.snapshot)
        return kept if kept.exists() else None

    def move_folders(self, moves: list[list[str]]) -> None:
        """Move each [source, destination] that has not moved yet. Only root can give root's folders another parent."""
        for source, destination in moves:
            if Path(source).exists() and not Path(destination).exists():
                self.session.helpers.run(self.image, self.session.layout.shared, "mv", "-Tn", "--", source, destination)

    def discard(self, copy: Path) -> None:
        discard(self.session, self.image, copy)

    def _rename(self, source: Path, destination: Path) -> Path:
        return _rename(self.session, self.image, source, destination)

    def run(self, program: ModuleType, action: str, *arguments: str | Path, sees: Seen = ()) -> Any:
        """Call a function of `data_copy` or `data_databases` in a helper that sees the directory and its copies."""
        real = self.path.resolve()
        if real.parent == real.parent.parent:
            raise BrainError(f"there is no place beside {real} for its copies; use a directory inside it")
        around = self.path.parent if real.parent == self.path.parent else (self.path.parent, real.parent)
        arguments = tuple(real if each == self.path else each for each in arguments)
        return run_program(self.session, self.image, sees or around, program, action, *arguments)


def run_program(
    session: Session, image: str, sees: Seen, program: ModuleType, action: str, *arguments: str | Path
) -> Any:
    helper, attempt = session.helpers.container(image, sees), f"{action.replace('_', ' ')} {arguments[0]}"
    return json.loads(execute(session.engine, helper, attempt, *_command(program, action, *arguments)))


def _command(program: ModuleType, action: str, *arguments: str | Path) -> tuple[str | Path, ...]:
    return ("python3", "-I", "-S", "-c", inspect.getsource(program), action, *arguments)


def helper_image(session: Session, *preferred: str) -> str:
    """The first of these images that the host has, or else one that a brain has run. Empty if there is none."""
    records = sorted(session.state.instances.items(), key=lambda item: item[0] == MEMORY)
    images = (*preferred, *(record.image_id for _, record in records), session.host.image)
    return next((image for image in images if image and session.engine.image(image)), "")


@contextmanager
def scratch_copy(session: Session, image: str, directory: Path) -> Iterator[Path]:
    """A throwaway data directory with a consistent copy of the databases of one that may be in use."""
    from . import data_databases

    data = DataDirectory(session, directory.resolve(), unique_stamp(), image)
    size = sum(data.run(data_databases, "scratch_files", data.path).values())
    space.require_room(size, data.path.parent, "a scratch copy")
    try:
        data.run(data_databases, "scratch_copy", data.path, data.staging)
        yield data.staging
    finally:
        with suppress(BrainError):  # The next run removes it.
            data.discard(data.staging)


def mark_for_removal(session: Session, image: str, copy: Path) -> Path:
    """Give a copy the name of an unfinished one, so that half of it is never taken for the whole. Returns the path."""
    name = copy.name.rpartition(".")[0] or copy.name
    return _rename(session, image, copy, copy.with_name(f"{name}.{PARTIAL}-{unique_stamp()}"))


def discard(session: Session, image: str, copy: Path) -> None:
    """Delete a copy. If the run is killed meanwhile, the next one deletes the rest."""
    if not copy.exists():
        return
    if mounted := mounts_within(copy):
        raise BrainError(f"cannot delete {copy}, since a disk is mounted at {mounted[0]}; unmount it")
    if not copy.name.rpartition(".")[2].startswith(PARTIAL):
        copy = mark_for_removal(session, image, copy)
    session.helpers.run(image, copy.parent, "rm", "-rf", "--", copy)


def _rename(session: Session, image: str, source: Path, destination: Path) -> Path:
    try:
        rename(source, destination)
    except PermissionError:
        # The directory that holds a disk's mount point is usually root's.
        move_and_sync = 'mv -T -- "$1" "$2" && sync -- "$3"'
        session.helpers.run(image, source.parent, "sh", "-c", move_and_sync, "sh", source, destination, source.parent)
    return destination
