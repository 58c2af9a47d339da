"""The tick runner. It is handed to the Python of the brain-ops image, so it imports only the standard library.

It ticks at minute 7 of every even hour UTC, at once after a slot that it missed, and for requests in the vault. Every
tick holds a lock on the record's directory, which a backup takes too. The record says what happened, for status.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

FORMAT = 1
RECORD = "record.json"
# This file is there once the search index has had every note. A deploy removes it when the index is new.
INDEXED = "indexed"
PERIOD, OFFSET = 7200, 7 * 60
_POLL_SECONDS = 0.5
# A request that is no JSON may still be half written.
_SETTLING_SECONDS = 10
_MAX_REQUEST_BYTES = 2**16
_ERROR_TAIL_CHARACTERS = 2000


def last_slot(now: float) -> float:
    return now - (now - OFFSET) % PERIOD


@contextlib.contextmanager
def locked(directory: Path) -> Iterator[None]:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def read_record(directory: Path) -> dict[str, Any]:
    with contextlib.suppress(FileNotFoundError, ValueError, TypeError):
        return dict(json.loads((directory / RECORD).read_bytes()))
    return {}


class Runner:
    def __init__(self, programs: Path, vault: Path, directory: Path) -> None:
        self.programs, self.vault, self.directory = programs, vault, directory
        self.queue = vault / "brain-feed" / "ticks"
        self.record = read_record(directory)
        self.stopping = False
        self.error_tail = ""

    def save(self, **changes: Any) -> None:
        self.record.update(changes, format=FORMAT)
        staging = self.directory / f"{RECORD}.{socket.gethostname()}"
        staging.write_text(json.dumps(self.record))
        staging.chmod(0o644)
        staging.replace(self.directory / RECORD)

    def call(self, program: str, *arguments: str) -> str:
        """Run one of the image's programs on the vault. Returns what went wrong, if anything."""
        limit = float(os.environ["TICK_TIMEOUT_SECONDS"])
        command = [sys.executable, str(self.programs / program), "--vault", str(self.vault), *arguments]
        try:
            done = subprocess.run(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, timeout=limit, check=False)
        except subprocess.TimeoutExpired:
            self.error_tail = f"it was ended after {limit:g} s"
            return self.error_tail
        errors = done.stderr.decode(errors="replace")
        sys.stderr.write(errors)
        self.error_tail = errors[-_ERROR_TAIL_CHARACTERS:]
        last_line = errors.strip().rpartition("\n")[2]
        return f"exit code {done.returncode}: {last_line}" if done.returncode else ""

    def tick(self, source: str, *, dry_run: bool = False, no_ai: bool = False) -> str:
        switches = {"--dry-run": dry_run, "--no-ai": no_ai or not os.environ.get("INFERENCE_URL")}
        flags = [flag for flag, is_on in switches.items() if is_on]
        with locked(self.directory):
            began = time.time()
            self.save(running_since=began)
            if not dry_run:
                (self.vault / "clusters" / time.strftime("%Y-%m-%d", time.gmtime())).mkdir(parents=True, exist_ok=True)
            error = self.call("brain_tick.py", "--brain-feed", str(self.queue.parent), "--source", source, *flags)
            outcome = {"finished": time.time(), "seconds": time.time() - began, "ai": "--no-ai" not in flags}
            if not dry_run:
                self.record.update({"error": error} if error else {"error": "", "good": outcome})
            if not (dry_run or error) and os.environ.get("EMBEDDINGS_API_KEY"):
                self.record["index_error"] = self.index()
            self.save(running_since=None)
        return error

    def index(self) -> str:
        """The programs note in the vault what they have embedded, and would skip that in a new, empty index."""
        is_new, errors = not (self.directory / INDEXED).exists(), []
        # Older images have no embed_raw.py.
        for program in (path for name in ("embed_arcs.py", "embed_raw.py") if (path := self.programs / name).exists()):
            force = ["--force-all"] if is_new and b"--force-all" in program.read_bytes() else []
            errors.append(self.call(program.name, "--prune", *force))
        if not any(errors):
            (self.directory / INDEXED).touch()
        return next(filter(None, errors), "")

    def rehearse(self) -> None:
        """A dry run shows a deploy that this image can tick on this vault."""
        # A restart is often the cure for a failed tick, so that one is due again.
        self.save(rehearsed_by=None, slot=None if self.record.get("error") else self.record.get("slot"))
        error = self.tick("brain-cron", dry_run=True, no_ai=True)
        self.save(rehearsed_by=socket.gethostname(), rehearsal_error=error)

    def tick_if_due(self, now: float) -> None:
        # Not "later than": a clock that was once far ahead would stop the ticks.
        if self.record.get("slot") != (slot := last_slot(now)):
            self.tick("brain-cron")
            self.save(slot=slot)

    def drain(self) -> None:
        """Requests of one kind share one tick."""
        kinds: dict[tuple[bool, bool], list[Path]] = {}
        for path in sorted(self.queue.glob("requested/*.json")):
            with contextlib.suppress(FileNotFoundError):
                if (kind := _kind_of(path)) is not None:
                    kinds.setdefault(kind, []).append(path)
                elif time.time() - path.lstat().st_mtime > _SETTLING_SECONDS:
                    self.file_under("failed", path)
        for (dry_run, no_ai), paths in kinds.items():
            if not self.stopping:
                error = self.tick("brain-drain", dry_run=dry_run, no_ai=no_ai)
                for path in paths:
                    if error:
                        _add_error(path, self.error_tail or error)
                    self.file_under("failed" if error else "completed", path)

    def file_under(self, folder: str, request: Path) -> None:
        (self.queue / folder).mkdir(exist_ok=True)
        with contextlib.suppress(FileNotFoundError):
            request.replace(self.queue / folder / request.name)

    def stop(self, *_: object) -> None:
        """A tick that has begun may finish."""
        self.stopping = True

    def serve(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self.stop)
        self.rehearse()
        while not self.stopping:
            self.tick_if_due(time.time())
            self.drain()
            time.sleep(_POLL_SECONDS)


def _add_error(request: Path, error_tail: str) -> None:
    """The API shows it to whoever asks about the request."""
    with contextlib.suppress(OSError, ValueError, TypeError):
        staging = request.with_suffix(".failing")
        staging.write_text(json.dumps({**json.loads(request.read_bytes()), "error_tail": error_tail}))
        staging.replace(request)


def _kind_of(request: Path) -> tuple[bool, bool] | None:
    if not request.is_file() or request.stat().st_size > _MAX_REQUEST_BYTES:
        return None
    try:
        asked = json.loads(request.read_bytes())
        return bool(asked.get("dry_run")), bool(asked.get("no_ai"))
    except (ValueError, AttributeError, RecursionError):
        return None


if __name__ == "__main__":
    Runner(*map(Path, sys.argv[1:])).serve()
