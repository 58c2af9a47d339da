"""What a host remembers about its backups. Uploads run without the host lock, so these are files of their own."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from .._base.clock import is_time_stamp, now
from .._base.errors import BrainError
from .._files.atomic import make_directory, write_file
from .._files.layout import Layout
from .documents import dump, read_document

# The name of the brains, where a companion system has its own.
BRAINS = "brains"


@dataclass
class RepositoryConfig:
    """The inventory's repository settings, kept on the host for brainctl and the timer."""

    location: str = field(repr=False)
    password: str = field(repr=False)
    env: dict[str, str] = field(repr=False)
    keep: dict[str, int]
    # The host's name in the inventory, and so in the repository.
    label: str


@dataclass
class Attempts:
    """The latest run of a recurring job, and its latest success."""

    started: str = ""
    succeeded: str = ""
    error: str = ""
    # Identifies the process until it has recorded its result.
    process: str = ""

    @property
    def failure(self) -> str:
        """Why the latest run failed. Empty if it succeeded, or is still running."""
        if self.process and self.process != _process_token(self.process.partition(":")[0]):
            return "it was killed, or the host went down"
        return self.error

    def damaged_fields(self) -> Iterator[str]:
        yield from (
            name for name in ("started", "succeeded") if getattr(self, name) and not is_time_stamp(getattr(self, name))
        )


@dataclass
class BackupRecord:
    """The backups of the brains, or of one companion system."""

    to_repository: Attempts = field(default_factory=Attempts)
    proof: Attempts = field(default_factory=Attempts)
    # By part: when it was last saved whole, to the repository and to a tar archive.
    snapshots: dict[str, str] = field(default_factory=dict)
    archives: dict[str, str] = field(default_factory=dict)

    def damaged_fields(self) -> Iterator[str]:
        yield from (
            name for name in ("snapshots", "archives") if not all(map(is_time_stamp, getattr(self, name).values()))
        )


def config_path(layout: Layout) -> Path:
    return layout.state / "repository.json"


def load_config(layout: Layout) -> RepositoryConfig | None:
    return read_document(config_path(layout), RepositoryConfig)


def load_records(layout: Layout) -> dict[str, BackupRecord]:
    """By system. A damaged record counts as empty: it must not keep the next backup from running."""
    records = {}
    for path in sorted((layout.state / "backups").glob("*.json")):
        with suppress(BrainError):
            records[path.stem] = read_document(path, BackupRecord) or BackupRecord()
    return records


@contextmanager
def editing_record(layout: Layout, system: str) -> Iterator[BackupRecord]:
    record = load_records(layout).get(system, BackupRecord())
    yield record
    make_directory(layout.state, layout.account, 0o700)
    make_directory(layout.state / "backups", layout.account, 0o700)
    write_file(layout.state / "backups" / f"{system}.json", dump(record), layout.account)


@contextmanager
def recording(layout: Layout, system: str, job: str) -> Iterator[list[str]]:
    """Record a run of `job`, a field of the record, so that a kill shows too. Errors added to the list fail it."""
    errors: list[str] = []
    with editing_record(layout, system) as record:
        attempts = getattr(record, job)
        attempts.error, attempts.started, attempts.process = attempts.failure, now(), _process_token(os.getpid())
    try:
        yield errors
    except BaseException as error:
        errors.append(str(error) if isinstance(error, BrainError | OSError) else "it was interrupted")
        raise
    finally:
        # On a full disk the record keeps its process, which shows as a failure too.
        with suppress(BrainError), editing_record(layout, system) as record:
            attempts = getattr(record, job)
            attempts.process, attempts.error = "", "; ".join(errors)[:1000]
            if not errors:
                attempts.succeeded = attempts.started


def _process_token(pid: int | str) -> str:
    """The id and start time of a live process, since ids are reused."""
    with suppress(OSError, ValueError):
        fields = Path("/proc", str(pid), "stat").read_text().rpartition(")")[2].split()
        if fields[0] != "Z":
            return f"{pid}:{fields[19]}"
    return ""
