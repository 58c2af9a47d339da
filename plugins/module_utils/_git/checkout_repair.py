"""Take back a checkout that a kill or a full disk cut short. git itself leaves its locks, and half of the files."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .._files.atomic import write_file
from .._files.temp_files import MOVING_NOTE
from .checkout import Checkout, read_local
from .command import Git


@contextmanager
def noted(git: Git, commit: str) -> Iterator[None]:
    """The note stays unless the move succeeds."""
    note = _git_directory(git) / MOVING_NOTE
    write_file(note, commit, git.account)
    yield
    note.unlink()


def repair_checkout(git: Git) -> None:
    """Put back the files that the move had reached. One that holds anything else is somebody's work, and stays."""
    directory = _git_directory(git)
    if not (note := directory / MOVING_NOTE).exists():
        return
    for lock in (*directory.glob("*.lock"), *directory.glob("refs/**/*.lock")):
        lock.unlink(missing_ok=True)
    goal, checkout = note.read_text(), Checkout("", git)
    read_local(checkout)
    changes = git.names("diff-tree", "-r", "--no-renames", "--ignore-submodules", "--name-status", "HEAD", goal)
    dirty = set(checkout.dirty)
    for status, path in zip(changes[::2], changes[1::2], strict=True):
        if path in dirty and _is_part_of(git, goal, path):
            git("--literal-pathspecs", "reset", "--quiet", "HEAD", "--", path)
            if status == "A":
                (git.path / path).unlink(missing_ok=True)
            else:
                git("--literal-pathspecs", "checkout", "--quiet", "HEAD", "--", path)
    note.unlink()


def _git_directory(git: Git) -> Path:
    usual = git.path / ".git"
    return usual if usual.is_dir() else Path(git("rev-parse", "--absolute-git-dir"))


def _is_part_of(git: Git, commit: str, path: str) -> bool:
    """Whether the file is missing, or is the start of what the commit has."""
    file = git.path / path
    if not os.path.lexists(file):
        return True
    if file.is_dir() and not file.is_symlink():
        return False
    content = os.fsencode(file.readlink()) if file.is_symlink() else file.read_bytes()
    return os.fsencode(git.maybe("cat-file", "--filters", f"{commit}:{path}") + "\n").startswith(content)
