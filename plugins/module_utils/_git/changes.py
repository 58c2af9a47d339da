"""Change clones: create one, move one to its goal, and keep its remote and login as declared."""

from __future__ import annotations

import shutil
from contextlib import suppress
from dataclasses import replace

from .._base.errors import BrainError
from .._files.atomic import make_directory, rename, write_file
from .._settings.sources import Address, split_login
from .checkout import ORIGIN, Checkout, Goal
from .checkout_repair import noted
from .command import SUBMODULE, Git

# Lets `brainctl update`, which has no inventory, fetch too.
_LOGIN_FILE = ".git/binabik-login"


def clone(checkout: Checkout) -> None:
    """It gets its name only once it is whole."""
    git, path, goal = checkout.git, checkout.path, checkout.goal
    partial = replace(git, path=path.with_name(f".{path.name}.partial"))
    shutil.rmtree(partial.path, ignore_errors=True)
    make_directory(partial.path, git.account)
    name = goal and (goal.branch or goal.tag)
    try:
        partial.remote("clone", "--progress", *([f"--branch={name}"] if name else []), "--", git.address.url, ".")
        if goal and not name:
            _switch(partial, goal)
        _update_submodules(partial)
        rename(partial.path, path)
    finally:
        shutil.rmtree(partial.path, ignore_errors=True)
    checkout.missing = False


def move(checkout: Checkout, goal: Goal) -> None:
    with noted(checkout.git, goal.commit):
        _switch(checkout.git, goal)
    # The other submodules may hold someone's work.
    moved = [path for path, entry in checkout.incoming.items() if entry and entry[0] == SUBMODULE]
    try:
        if moved:
            _update_submodules(checkout.git, *moved)
    except BrainError:
        # Or the next run would find it up to date, and build the old submodule.
        _switch(checkout.git, Goal(checkout.commit, checkout.branch))
        raise


def _switch(git: Git, goal: Goal) -> None:
    git(
        "checkout",
        "--quiet",
        "--no-overwrite-ignore",
        *(["-B", goal.branch] if goal.branch else ["--detach"]),
        goal.commit,
    )
    if not goal.branch:
        # A ref tells this commit from local work when the checkout next moves.
        git("update-ref", f"refs/tags/{goal.tag}" if goal.tag else "refs/binabik/declared", "HEAD")
    elif not git.maybe("config", f"branch.{goal.branch}.remote"):
        git("config", f"branch.{goal.branch}.remote", ORIGIN)
        git("config", f"branch.{goal.branch}.merge", f"refs/heads/{goal.branch}")


def _update_submodules(git: Git, *paths: str) -> None:
    if (git.path / ".gitmodules").exists():
        git.remote("submodule", "update", "--init", "--recursive", "--progress", "--", *paths)


def remembered_address(git: Git) -> Address:
    """The address with the login that an earlier run stored for it, unless it has its own."""
    with suppress(FileNotFoundError, NotADirectoryError):
        stored = split_login((git.path / _LOGIN_FILE).read_text())
        if stored.url == git.address.url and not git.address.login:
            return stored
    return git.address


def remember_address(git: Git) -> None:
    address, file = git.address, git.path / _LOGIN_FILE
    if address.url and split_login(git.maybe("config", f"remote.{ORIGIN}.url")).url != address.url:
        git("config", f"remote.{ORIGIN}.url", address.url)
    if file.parent.is_dir() and address.login:
        write_file(file, address.url.replace("://", f"://{address.login}@", 1), git.account)
    elif file.is_file():
        file.unlink()
