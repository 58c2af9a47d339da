"""Keep a clone's submodules as a fresh recursive clone would have them, without losing anyone's work.

git itself leaves the files of a removed submodule behind, and goes on fetching from a submodule's old URL.
"""

from __future__ import annotations

import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from .._files.atomic import make_directory
from .command import SUBMODULE, Git, GitError


def is_submodule_checkout(directory: Path) -> bool:
    """Whether git checked it out as a submodule. Its history is then in the outer clone, and survives its removal."""
    with suppress(OSError):
        return "/modules/" in (directory / ".git").read_text()
    return False


def is_unedited(git: Git, path: str) -> bool:
    """Whether a submodule's checkout holds nothing, not even an ignored file, that git could not bring back."""
    inner = git.inside(path)
    if not is_submodule_checkout(inner.path):
        return False
    status = ("status", "--porcelain", "--ignored", "--untracked-files=all", "--ignore-submodules=none")
    nested = ("submodule", "--quiet", "foreach", "--recursive", " ".join(("git", *status)))
    return not (inner(*status) or inner(*nested) or inner("rev-list", "-1", "HEAD", "--not", "--glob=refs/*"))


def left_behind(git: Git, changed: Collection[str]) -> list[str]:
    """Those of the `changed` paths that are submodules which a plain `git pull` left on a commit recorded earlier."""
    found = []
    for path in (each for each in changed if is_submodule_checkout(git.path / each)):
        inner = git.inside(path)
        was_recorded = git.query("log", "-1", "--format=%H", f"--find-object={inner.commit_of('HEAD')}", "--", path)
        if was_recorded and not inner("branch", "--show-current") and is_unedited(git, path):
            found.append(path.rstrip("/"))
    return found


def _paths(git: Git) -> list[str]:
    if not (git.path / ".gitmodules").exists():
        return []
    return [entry.partition("\t")[2] for entry in git.names("ls-files", "--stage") if entry.startswith(SUBMODULE)]


def not_checked_out(git: Git) -> list[str]:
    return [path for path in _paths(git) if not (git.path / path / ".git").exists()]


def repair(git: Git) -> None:
    """A checkout that failed or was killed during its fetch has no files, which git takes for their deletion."""
    for path in (git.path / each for each in _paths(git)):
        if is_submodule_checkout(path) and len(list(path.iterdir())) == 1:
            (path / ".git").unlink()


def remove_checkout(git: Git, path: str) -> None:
    """It is renamed first, so that a kill leaves all of it or none."""
    removed = Path(git("rev-parse", "--absolute-git-dir"), "binabik-removed")
    shutil.rmtree(removed, ignore_errors=True)
    (git.path / path).rename(removed)
    shutil.rmtree(removed)
    make_directory(git.path / path, git.account)


def check_out(git: Git, *paths: str) -> None:
    """Check out these submodules, or with no paths all of them, at their recorded commits."""
    if not (git.path / ".gitmodules").exists():
        return
    update = ("--literal-pathspecs", "submodule", "update", "--init", "--recursive", "--progress", "--", *paths)
    try:
        git.remote(*update)
    except GitError:
        # Only now, since it would overwrite a URL that someone set on purpose.
        git("--literal-pathspecs", "submodule", "sync", "--recursive", "--", *paths)
        git.remote(*update)
