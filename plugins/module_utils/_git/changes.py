"""Change clones: create one, move one to another commit, repair an interrupted move, and set the remote."""

from __future__ import annotations

import os
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from .._base.errors import BrainError
from .._files.atomic import make_directory, rename, write_file
from .._files.temp_files import MOVING_NOTE
from .._settings.sources import Address, split_login
from . import submodules
from .checkout import ORIGIN, Checkout, Target, read_local
from .command import SUBMODULE, Git

# Lets `brainctl update`, which has no inventory, fetch too.
_LOGIN_FILE = ".git/binabik-login"


def clone(checkout: Checkout) -> None:
    """Clone into a temporary directory, which gets its real name only once it is complete."""
    git, path, target = checkout.git, checkout.path, checkout.target
    partial = replace(git, path=path.with_name(f".{path.name}.partial"))
    shutil.rmtree(partial.path, ignore_errors=True)
    make_directory(partial.path, git.account)
    name = target and (target.branch or target.tag)
    try:
        partial.remote("clone", "--progress", *([f"--branch={name}"] if name else []), "--", git.address.url, ".")
        if target and not name:
            _switch(partial, target)
        submodules.check_out(partial)
        rename(partial.path, path)
    finally:
        shutil.rmtree(partial.path, ignore_errors=True)
    checkout.missing = False


def move(checkout: Checkout, target: Target) -> None:
    """Check out the target. If that is interrupted, a note stays in `.git` for `repair_checkout`."""
    git = checkout.git
    note = _git_directory(git) / MOVING_NOTE
    write_file(note, target.commit, git.account)
    _switch(git, target)
    note.unlink()
    # The other submodules may hold someone's work.
    moved = [path for path, entry in checkout.incoming.items() if entry and entry[0] == SUBMODULE]
    try:
        if moved:
            submodules.check_out(git, *moved)
    except BrainError:
        # Or the next run would find it up to date, and build the old submodule.
        for path in set(checkout.outdated_submodules).intersection(moved):
            submodules.remove_checkout(git, path)
        _switch(git, Target(checkout.commit, checkout.branch))
        raise


def _switch(git: Git, target: Target) -> None:
    git(
        "checkout",
        "--quiet",
        "--no-overwrite-ignore",
        *(["-B", target.branch] if target.branch else ["--detach"]),
        target.commit,
    )
    if not target.branch:
        # With a ref on it, the next move does not mistake this commit for local work.
        git("update-ref", f"refs/tags/{target.tag}" if target.tag else "refs/binabik/declared", "HEAD")
    elif not git.query("config", f"branch.{target.branch}.remote"):
        git("config", f"branch.{target.branch}.remote", ORIGIN)
        git("config", f"branch.{target.branch}.merge", f"refs/heads/{target.branch}")


def remembered_address(git: Git) -> Address:
    """The address with the login that an earlier run stored for it, unless it has its own."""
    with suppress(FileNotFoundError, NotADirectoryError):
        stored = split_login((git.path / _LOGIN_FILE).read_text())
        if stored.url == git.address.url and not git.address.login:
            return stored
    return git.address


def remember_address(git: Git) -> None:
    address, file = git.address, git.path / _LOGIN_FILE
    if address.url and split_login(git.query("config", f"remote.{ORIGIN}.url")).url != address.url:
        git("config", f"remote.{ORIGIN}.url", address.url)
    if file.parent.is_dir() and address.login:
        write_file(file, address.url.replace("://", f"://{address.login}@", 1), git.account)
    elif file.is_file():
        file.unlink()


def repair_checkout(git: Git) -> None:
    """Undo a checkout that a kill or a full disk interrupted, which leaves git's locks and half of the files.

    A file that holds anything but the start of its new content is somebody's work, and stays.
    """
    submodules.repair(git)
    directory = _git_directory(git)
    if not (note := directory / MOVING_NOTE).exists():
        return
    for lock in (*directory.glob("*.lock"), *directory.glob("refs/**/*.lock")):
        lock.unlink(missing_ok=True)
    target, checkout = note.read_text(), Checkout("", git)
    read_local(checkout)
    changes = git.names("diff-tree", "-r", "--no-renames", "--ignore-submodules", "--name-status", "HEAD", target)
    dirty = set(checkout.dirty)
    for status, path in zip(changes[::2], changes[1::2], strict=True):
        if path in dirty and _is_part_of(git, target, path):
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
    return os.fsencode(git.query("cat-file", "--filters", f"{commit}:{path}") + "\n").startswith(content)
