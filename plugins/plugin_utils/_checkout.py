"""Describe the git checkout that holds an inventory."""

from __future__ import annotations

import hashlib
import os
import subprocess
from pathlib import Path
from typing import Any

from ansible.utils.display import Display

_MAX_COMMITS = 500
_ID = 12
# Set in a git hook, where they would name that repository in place of the inventory's.
_LOCATING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


def describe_checkout(inventory: Path) -> dict[str, Any] | None:
    """The fields of a `Checkout`, or None for an inventory that git does not track."""
    inventory = inventory.resolve()
    if not inventory.is_file() or not any((folder / ".git").exists() for folder in inventory.parents):
        return None
    try:
        return _describe(inventory)
    except (OSError, subprocess.CalledProcessError) as error:
        reason = str(getattr(error, "stderr", error)).strip().partition("\n")[0]
        Display().warning(f"git cannot read the inventory's checkout, so an older one would not be noticed: {reason}")
        return None


def _describe(inventory: Path) -> dict[str, Any] | None:
    def git(*arguments: str, check: bool = True) -> list[str]:
        command = [
            "git",
            "--no-optional-locks",
            "-c",
            "log.showSignature=false",
            "-C",
            str(inventory.parent),
            *arguments,
        ]
        environment = {name: value for name, value in os.environ.items() if name not in _LOCATING}
        done = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace", check=check)
        return done.stdout.split("\n")[:-1] if not done.returncode else []

    is_tracked = git("ls-files", "--", f":(literal){inventory.name}")
    if not is_tracked or not git("rev-parse", "--verify", "HEAD", check=False):
        return None
    # A rebase keeps a commit's author, time and subject.
    commits = [
        line.split(" ", 3) for line in git("log", f"-{_MAX_COMMITS}", "--format=%H %T %ct %at %ae %s", "HEAD", "--")
    ]
    listed_since = int(commits[-1][2]) if len(commits) == _MAX_COMMITS else 0
    if git("rev-parse", "--is-shallow-repository") == ["true"]:
        listed_since = int(commits[0][2])
    visited = []
    for entry in git("log", "--walk-reflogs", f"-{_MAX_COMMITS}", "--format=%H %gs", "HEAD", "--", check=False):
        commit, _, move = entry.partition(" ")
        visited.append(commit[:_ID])
        if move.startswith(("checkout:", "reset:")):
            break
    return {
        "commit": commits[0][0][:_ID],
        "committed": int(commits[0][2]),
        "has_edits": bool(git("status", "--porcelain", "--untracked-files=no", "--", ".")),
        "ancestors": [commit[:_ID] for commit, *_ in commits],
        "marks": [hashlib.sha256(authorship.encode()).hexdigest()[:_ID] for *_, authorship in commits],
        "roots": [root[:_ID] for _, root, *_ in commits],
        "listed_since": listed_since,
        "visited": visited,
    }
