"""Run restic, 0.14 or later. Its secrets travel in the environment, and never reach a message."""

from __future__ import annotations

import json
import os
import re
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from ..._base import process
from ..._base.errors import BrainError
from ..._base.redact import Redactor
from ..._files.layout import Layout
from ..._state.backups import RepositoryConfig

# Marks our snapshots, so that a repository can hold others too.
OURS = "binabik"
# restic retries an unreachable server for a quarter of an hour, so the first contact has a limit of its own.
CONTACT_SECONDS = 60.0
_LONGEST_RUN = 12 * 3600.0
_LOCK_POLL_SECONDS = 5
_URL_PASSWORD = re.compile(r"(?<=://)[^/:@]*:([^/]*)@")


class NoRepository(BrainError):
    """Nothing answers as a repository: none was created there yet, or the place cannot be reached."""


class _Locked(BrainError):
    pass


@dataclass(frozen=True)
class Snapshot:
    id: str
    # In UTC. The snapshots of one backup share it.
    time: str
    host: str
    tags: dict[str, str]


class Restic:
    def __init__(self, layout: Layout, config: RepositoryConfig, progress: Callable[[str, str], None]) -> None:
        self._layout, self._config, self._progress = layout, config, progress
        self._redactor = Redactor([config.password, *config.env.values(), *_URL_PASSWORD.findall(config.location)])
        # Safe to show.
        self.location = _URL_PASSWORD.sub("", config.location)

    def connect(self) -> None:
        self._run("open", "cat", "config", "--no-lock", limit=CONTACT_SECONDS)

    def create(self) -> None:
        self._run("create", "init", limit=CONTACT_SECONDS)

    def snapshots(self, host: str | None = None) -> list[Snapshot]:
        """Ours, oldest first."""
        listing = self._run(
            "list", "snapshots", "--json", "--no-lock", "--tag", OURS, *(["--host", host] if host else [])
        )
        return sorted(map(_snapshot, json.loads(listing) or ()), key=lambda snapshot: snapshot.time)

    def back_up(self, directory: Path, host: str, when: str, tags: dict[str, str]) -> int:
        """Returns the number of bytes that the repository did not have yet."""
        listed = ",".join([OURS, *(f"{key}={quote(value, safe='/')}" for key, value in tags.items())])
        when = when.replace("T", " ").removesuffix("Z")
        # Every file here is a new copy, so comparing it with a parent snapshot's times would gain nothing.
        options = ("--json", "--quiet", "--force", "--host", host, "--time", when, "--tag", listed)
        output = self._run("write to", "backup", *options, ".", cwd=directory)
        return int(json.loads(output.strip().splitlines()[-1])["data_added"])

    def size_of(self, snapshots: Iterable[Snapshot]) -> int:
        sizes = self._run("read", "stats", "--json", "--no-lock", *(each.id for each in snapshots))
        return int(json.loads(sizes.strip().splitlines()[-1])["total_size"])

    def restore(self, snapshot: Snapshot, directory: Path) -> None:
        self._run("read", "restore", "--no-lock", "--target", str(directory), snapshot.id)

    def forget(self, snapshots: Iterable[Snapshot]) -> None:
        if ids := [each.id for each in snapshots]:
            self._run("delete from", "forget", *ids)

    def apply_retention(self, host: str, system: str) -> None:
        """Each set of tags is thinned out by itself, so the newest snapshot of any part is never deleted."""
        if policy := [f"--keep-{period}={count}" for period, count in self._config.keep.items()]:
            ours = ("--host", host, "--tag", f"{OURS},system={system}", "--group-by", "host,tags")
            self._run("delete from", "forget", *ours, *policy)

    def prune(self, *, completely: bool = False) -> None:
        """Delete the data that no snapshot uses. Unless `completely`, restic leaves a little, to save traffic."""
        self._run("prune", "prune", *(["--max-unused", "0"] if completely else []))

    def _run(self, verb: str, *arguments: str, limit: float = _LONGEST_RUN, cwd: Path | None = None) -> str:
        """Waits for another program's lock as long as for the host's, and removes the locks of dead ones."""
        deadline, unlocked = time.monotonic() + self._layout.host.lock_timeout, False
        while True:
            try:
                return self._run_once(verb, arguments, limit, cwd)
            except _Locked:
                if unlocked and time.monotonic() >= deadline:
                    raise
            if unlocked:
                self._progress("", f"waiting for a lock on {self.location}")
                time.sleep(_LOCK_POLL_SECONDS)
            self._run_once("unlock", ("unlock",), CONTACT_SECONDS, None)
            unlocked = True

    def _run_once(self, verb: str, arguments: tuple[str, ...], limit: float, cwd: Path | None) -> str:
        expired = threading.Event()
        timer = threading.Timer(limit, expired.set)
        timer.start()
        attempt = f"cannot {verb} the backup repository {self.location}"
        try:
            done = process.run(("restic", *arguments), _LONGEST_RUN, expired, cwd=cwd or "/", **self._process_options())
        except BrainError:
            if expired.is_set():
                raise BrainError(f"{attempt}: no answer in {limit:g} s; check its address and the network") from None
            raise
        finally:
            timer.cancel()
        if done.status == 0:
            return done.output.decode(errors="replace")
        # restic 0.14 exits with 1 for every failure, so its text is all that tells them apart.
        text = self._redactor.scrub(done.errors.decode(errors="replace"))
        lines = [line.strip()[:300] for line in text.splitlines() if line.strip()]
        if "wrong password" in text:
            raise BrainError(f"{attempt}: brain_backup_password is wrong")
        if "already locked" in text:
            holder = next(line for line in lines if "already locked" in line).partition("already ")[2]
            raise _Locked(f"{attempt}: it is {holder}; if that program has ended, run restic unlock --remove-all")
        if "Is there a repository" in text:
            raise NoRepository(f"{attempt}: {'; '.join(lines[:-2]).removeprefix('Fatal: ')}")
        raise BrainError(f"{attempt}: {'; '.join(lines[-4:]).removeprefix('Fatal: ') or f'exit code {done.status}'}")

    def _process_options(self) -> dict[str, Any]:
        """It always runs as the operator, with the same SSH keys and cache, whoever asked for the backup."""
        account, config = self._layout.account, self._config
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(("RESTIC_", "XDG_"))}
        env = {**inherited, "HOME": str(account.home), "TZ": "UTC", **config.env}
        env.update(RESTIC_REPOSITORY=config.location, RESTIC_PASSWORD=config.password)
        if os.geteuid() == account.uid:
            return {"env": env}
        groups = os.getgrouplist(account.name, account.gid)
        return {"env": env, "user": account.uid, "group": account.gid, "extra_groups": groups}


def _snapshot(listed: dict[str, Any]) -> Snapshot:
    when = datetime.fromisoformat(re.sub(r"\.\d+", "", listed["time"]).replace("Z", "+00:00"))
    tags = {key: unquote(value) for key, _, value in (tag.partition("=") for tag in listed["tags"])}
    return Snapshot(listed["id"], f"{when.astimezone(timezone.utc):%Y-%m-%dT%H:%M:%SZ}", listed["hostname"], tags)
