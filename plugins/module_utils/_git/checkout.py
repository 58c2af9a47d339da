"""Look at one clone and its remote, and work out where a pull would take it. Its files are never touched."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path

from .._base.text import name_some
from . import submodules
from .command import SUBMODULE, Git, GitError

ORIGIN = "origin"
_OPERATIONS = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "rebase-merge", "rebase-apply")


@dataclass(frozen=True)
class Target:
    """What a clone should have checked out."""

    commit: str
    # The local branch to be on. A tag or a commit has none.
    branch: str = ""
    tag: str = ""


@dataclass
class Checkout:
    name: str
    git: Git
    # Empty for one that has yet to be cloned, and for a plain directory.
    commit: str = ""
    branch: str = ""
    dirty: list[str] = field(default_factory=list)
    missing: bool = False
    behind: int = 0
    ahead: int = 0
    # Why there is no remote branch to compare it with, where that is normal.
    no_upstream: str = ""
    # Why the comparison failed, such as a failed fetch or a deleted branch.
    remote_error: str = ""
    target: Target | None = None
    # What the target changes, by path: git's mode and object id, or None for a removal.
    incoming: dict[str, tuple[str, str] | None] = field(default_factory=dict)
    # The submodules that the pull changes and that nobody has edited. They are removed, and checked out afresh.
    outdated_submodules: list[str] = field(default_factory=list)
    # What this run did to it, or would do.
    change: str = ""

    @property
    def path(self) -> Path:
        return self.git.path

    @property
    def has_to_move(self) -> bool:
        return self.target is not None and (self.target.commit, self.target.branch) != (self.commit, self.branch)

    @property
    def remote_status(self) -> str:
        """How it compares with its remote."""
        counts = [f"{count} {word}" for count, word in ((self.behind, "behind"), (self.ahead, "ahead")) if count]
        return self.remote_error or self.no_upstream or ", ".join(counts) or "up to date"


def read_local(checkout: Checkout) -> None:
    git = checkout.git
    entries = git.names("status", "--porcelain=v2", "--branch", "--no-renames", "--untracked-files=all")
    headers = dict(entry[2:].split(" ", 1) for entry in entries if entry.startswith("# "))
    checkout.commit = headers["branch.oid"].replace("(initial)", "")
    checkout.branch = headers["branch.head"].replace("(detached)", "")
    fields_before_path = {"1": 8, "u": 10, "?": 1}
    paths = (each.split(" ", fields_before_path[each[0]])[-1] for each in entries if each[0] != "#")
    # An untracked folder is listed only if it is a repository. One that used to be a submodule is nobody's change.
    checkout.dirty = [
        path for path in paths if not (path[-1] == "/" and submodules.is_submodule_checkout(git.path / path))
    ]


def compare_with_remote(checkout: Checkout, ref: str) -> None:
    """Compare it with `ref` on its remote, or with no ref, with the branch that it follows."""
    git, remote, branch = checkout.git, ORIGIN, ref
    if not ref and not checkout.missing:
        branch = checkout.branch
        remote = git.query("config", f"branch.{branch}.remote")
        ref = git.query("config", f"branch.{branch}.merge").removeprefix("refs/heads/")
        if not (remote and ref):
            checkout.no_upstream = "follows no branch"
            return
    source = git.address.url if remote == ORIGIN and git.address.url else remote
    try:
        listing = git.remote("ls-remote", "--heads", "--tags", "--", source)
        offered = {name: commit for commit, name in map(str.split, listing.splitlines())}
        if tip := offered.get(f"refs/heads/{ref}"):
            _fetch(checkout, source, tip, [f"refs/heads/{ref}"])
            _target_branch(checkout, branch, tip, f"refs/remotes/{remote}/{ref}")
        elif tip := offered.get(f"refs/tags/{ref}^{{}}", offered.get(f"refs/tags/{ref}")):
            _fetch(checkout, source, tip, [f"refs/tags/{ref}"])
            checkout.target = Target(tip, tag=ref)
        elif re.fullmatch("[0-9a-f]{7,64}", ref):
            _fetch(checkout, source, ref, [name for name in offered if not name.endswith("^{}")])
            found = ref if checkout.missing else git.commit_of(ref)
            if found:
                checkout.target = Target(found)
            else:
                checkout.remote_error = f"the remote has no commit {ref}"
        elif ref and branch == checkout.branch:
            checkout.remote_error = f"its branch {ref} was deleted upstream"
        elif ref:
            checkout.remote_error = f"the remote has no branch or tag {ref}"
    except GitError as error:
        checkout.remote_error = f"fetch failed: {error}"


def _fetch(checkout: Checkout, source: str, commit: str, refs: list[str]) -> None:
    if not checkout.missing and not checkout.git.commit_of(commit):
        objects_only = ("--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--refmap=")
        checkout.git.remote("fetch", "--progress", *objects_only, "--", source, *refs)


def _target_branch(checkout: Checkout, branch: str, tip: str, tracking: str) -> None:
    git, checkout.target = checkout.git, Target(tip, branch)
    if checkout.missing:
        return
    local = checkout.commit if branch == checkout.branch else git.commit_of(f"refs/heads/{branch}")
    if local and local != tip:
        checkout.ahead, checkout.behind = map(
            int, git("rev-list", "--left-right", "--count", f"{local}...{tip}").split()
        )
    # Commits that came from the remote and were then rewritten there are nobody's local work.
    if checkout.ahead and git.query("merge-base", "--fork-point", tracking, local) == local:
        checkout.ahead, checkout.no_upstream = 0, "its branch was rewritten upstream"
    if checkout.ahead:
        checkout.target = Target(local, branch)
    if not git.scratch:
        git("update-ref", "-m", "fetch", tracking, tip)


def why_it_cannot_move(checkout: Checkout) -> str:
    """Why it cannot go to its target without losing someone's work, or nothing. This fills in `incoming`."""
    git, target = checkout.git, checkout.target
    if checkout.remote_error:
        return checkout.remote_error
    if checkout.ahead and checkout.behind:
        return f"has diverged from its remote ({checkout.remote_status}); rebase or merge it in {checkout.path}"
    checkout.outdated_submodules = submodules.left_behind(git, checkout.dirty)
    if checkout.missing or target is None or not checkout.has_to_move:
        return ""
    if not checkout.commit:
        return f"has no commit; move {checkout.path} aside to have it cloned"
    if any(Path(git("rev-parse", "--absolute-git-dir"), name).exists() for name in _OPERATIONS):
        return f"is in the middle of a merge or rebase; finish it in {checkout.path}"
    if not checkout.branch and git("rev-list", "-1", "HEAD", "--not", target.commit, "--glob=refs/*"):
        return f"has commits that are on no branch; run git branch <name> in {checkout.path}"
    changes = git.names("diff-tree", "-r", "--no-renames", "HEAD", target.commit)
    dirty, in_the_way = set(checkout.dirty).difference(checkout.outdated_submodules), []
    for details, path in zip(changes[::2], changes[1::2], strict=True):
        old_mode, mode, _, content, status = details.lstrip(":").split()
        checkout.incoming[path] = None if status == "D" else (mode, content)
        if SUBMODULE in (old_mode, mode) and path not in dirty and submodules.is_unedited(git, path):
            checkout.outdated_submodules.append(path)
        if path in dirty or (status == "A" and (checkout.path / path).is_file()):
            in_the_way.append(path)
    removed = tuple(f"{path}/" for path in checkout.outdated_submodules)
    in_the_way = [path for path in in_the_way if not path.startswith(removed)]
    if in_the_way:
        return f"local changes to {name_some(in_the_way)} would be overwritten; commit or move them in {checkout.path}"
    return ""
