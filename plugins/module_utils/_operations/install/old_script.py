"""Make the old <root>/brainctl run the new command, by putting two lines in front of it.

In a git checkout a filter adds those lines whenever git writes the file, and takes them off whenever git reads it. So
the checkout stays clean, and a pull goes through even if it changes the script. A changed file, a link or
--skip-worktree would each block that pull.
"""

from __future__ import annotations

import os
import re
import shlex
import shutil
import stat
import subprocess
from pathlib import Path

from ..._base.errors import BrainError
from ..._files.atomic import make_directory, write_file
from ..._files.layout import Account
from .stamp import REDIRECTED

_FILTER = "binabik-brainctl"
_HEAD = re.compile(rf"\A#!/bin/sh\nexec .* # {re.escape(REDIRECTED)}.*\n".encode())


class OldScript:
    def __init__(self, path: Path, account: Account) -> None:
        self.path, self._account = path.resolve(), account
        self._content = self.path.read_bytes() if self.path.is_file() else b""

    def content_for(self, launcher: Path | None) -> bytes | None:
        """The script's content when redirected to `launcher`, or restored for None. None if nothing has to change."""
        content = _head(launcher) + _HEAD.sub(b"", self._content)
        return content if self._content.startswith(b"#!") and content != self._content else None

    def point_at(self, launcher: Path | None) -> None:
        if (content := self.content_for(launcher)) is None:
            return
        entry = self._index_entry()
        if entry:
            self._set_filter(entry[-1], _head(launcher))
        write_file(self.path, content, self._account, stat.S_IMODE(self.path.stat().st_mode))
        if entry:
            # Git takes a file whose size changed to be modified, without filtering it. This makes it look again.
            self._git("update-index", "--cacheinfo", ",".join(entry))
            self._git("update-index", "-q", "--refresh", may_fail=True)

    def _index_entry(self) -> tuple[str, str, str] | None:
        """Its mode, blob and path in the checkout, if git tracks it."""
        if not any((directory / ".git").exists() for directory in self.path.parents) or not shutil.which("git"):
            return None
        listed = self._git("ls-files", "--stage", "--full-name", "-z", "--", self.path.name)
        if listed.count("\0") > 1:
            raise BrainError(f"{self.path} has a merge conflict; resolve it first")
        found = re.match(r"(\d+) (\w+) 0\t(.*)\0", listed)
        return (found[1], found[2], found[3]) if found else None

    def _set_filter(self, name: str, head: bytes) -> None:
        info = self.path.parent / self._git("rev-parse", "--git-path", "info").strip()
        attributes, rule = info / "attributes", f'"/{name}" filter={_FILTER}'
        lines = [line for line in attributes.read_text().splitlines() if line != rule] if attributes.exists() else []
        make_directory(info, self._account)
        if head:
            lines.append(rule)
            write_file(info / _FILTER, head, self._account, 0o644)
            self._git("config", f"filter.{_FILTER}.smudge", f'cat "$(git rev-parse --git-path info/{_FILTER})" -')
            self._git("config", f"filter.{_FILTER}.clean", f"sed '1{{N;/{REDIRECTED}/d;}}'")
        else:
            self._git("config", "--remove-section", f"filter.{_FILTER}", may_fail=True)
            (info / _FILTER).unlink(missing_ok=True)
        write_file(attributes, "".join(f"{line}\n" for line in lines), self._account, 0o644)

    def _git(self, *words: str, may_fail: bool = False) -> str:
        # As the checkout's owner: git refuses anyone else, and root would leave an index that the owner cannot write.
        owner, is_root = self.path.parent.stat(), os.geteuid() == 0
        done = subprocess.run(
            ["git", "-C", str(self.path.parent), *words],
            env={"PATH": os.environ.get("PATH", os.defpath), "HOME": str(self._account.home)},
            user=owner.st_uid if is_root else None,
            group=owner.st_gid if is_root else None,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode and not may_fail:
            raise BrainError(f"git {words[0]} failed in {self.path.parent}: {done.stderr.strip()}")
        return done.stdout


def _head(launcher: Path | None) -> bytes:
    line = f'exec {shlex.quote(str(launcher))} "$@" # {REDIRECTED}; nothing below runs.'
    return f"#!/bin/sh\n{line}\n".encode() if launcher else b""
