"""Keep a host's backups in a restic repository: save, find, prove and forget them.

A backup is one snapshot for each of its trees, all with the same time. Only the local copy is made under the host
lock, so a slow upload keeps nobody from deploying.
"""

from __future__ import annotations

import hashlib
import re
import shutil
import socket
import sqlite3
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..._base.clock import DAY, epoch, is_time_stamp
from ..._base.errors import BrainError, Fault, Refused
from ..._base.text import name_some, readable_size
from ..._deploy.recovery import clear_leftovers
from ..._files.atomic import make_directory, write_file
from ..._files.locking import locked
from ..._files.space import require_room
from ..._plan.request import Request
from ..._session.prerequisites import layout_of
from ..._session.report import Report
from ..._session.session import Session
from ..._settings.backup import DEFAULT_KEEP, RepositoryOptions
from ..._settings.host import Host
from ..._state.backups import BRAINS, RepositoryConfig, editing_record, load_config, load_records, recording
from ..._state.journal import Journal
from . import trees, worker
from .archive import Archive, verify
from .backup import BackupReport, new_metadata, write_backup
from .parts import customer_of, instance_of
from .restic import NoRepository, Restic, Snapshot
from .trees import HOST

LATEST = "latest"
PROOF_INTERVAL = 7 * DAY
_TIME = re.compile(r"(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(:\d\d)?)?Z?")
# The tag `scope`. Backups of named brains are thinned out apart from whole ones, and so never displace them.
_WHOLE, _NAMED = "whole", "named"


def config_of(options: RepositoryOptions, label: str) -> RepositoryConfig | None:
    location = options.backup_repository
    if not location:
        return None
    faults = []
    if not options.backup_password:
        faults.append(Fault("", "brain_backup_password", "is required with brain_backup_repository"))
    if not re.match(r"/|[a-z0-9]+:", location):
        faults.append(Fault("", "brain_backup_repository", "must be an absolute path, or start like sftp: or s3:"))
    if faults:
        raise Refused(faults)
    keep = DEFAULT_KEEP if options.backup_keep is None else options.backup_keep
    label = label or socket.gethostname()
    return RepositoryConfig(location, options.backup_password, dict(options.backup_env), dict(keep), label)


def repository_of(host: Host, request: Request, options: RepositoryOptions, label: str) -> Repository | None:
    """The repository that the inventory names, if any."""
    config = config_of(options, label)
    return Repository(host, request, config) if config else None


def stored_repository(host: Host, request: Request) -> Repository | None:
    """The repository that `site` last set up on this host, if any."""
    config = load_config(layout_of(host))
    return Repository(host, request, config) if config else None


def time_limit(word: str) -> str | None:
    """The newest time that `latest`, a day or a time stands for. None for anything else, such as a file's name."""
    if word == LATEST:
        return "9999"
    if not (match := _TIME.fullmatch(word)):
        return None
    limit = f"{match[1]}T{match[2] or '23:59'}{match[3] or ':59'}Z"
    if not is_time_stamp(limit):
        raise Refused([Fault("", "", f"{word} is not a valid time")])
    return limit


@contextmanager
def located(
    host: Host, repository: Repository | None, word: str, *, origin: str = "", system: str = BRAINS
) -> Iterator[str]:
    """The archive that the user's `word` stands for, as `find_archive` takes it. `origin` is the host that took it."""
    if (limit := time_limit(word)) is None:
        yield word
    elif repository:
        with repository.fetched(limit, origin, system) as path:
            yield str(path)
    else:
        yield _newest_archive(layout_of(host).archives, limit, origin, system)


def _newest_archive(directory: Path, limit: str, origin: str, system: str) -> str:
    """Without an `origin`, the directory must hold one host's archives only."""
    named = [
        re.fullmatch(r"(.*?)(?:-(brain_v42|agentibrain))?-(\d{8}T\d{6}Z)\.tar", path.name)
        for path in directory.glob("*")
    ]
    found = [match for match in named if match and (match[2] or BRAINS) == system]
    own = [match for match in found if match[1] == re.sub(r"[^\w.-]", "_", origin)]
    if not own and len({match[1] for match in found}) == 1:
        own = found
    if earlier := [match for match in own if match[3] <= re.sub("[-:]", "", limit)]:
        return max(earlier, key=lambda match: match[3])[0]
    raise Refused([Fault("", "", f"no repository is set, and {directory} has no such archive; name its file")])


@dataclass
class Forgotten(Report):
    snapshots: list[Snapshot] = field(default_factory=list)


class Repository:
    def __init__(self, host: Host, request: Request, config: RepositoryConfig) -> None:
        self._host, self._request, self._layout = host, request, layout_of(host)
        self.label = config.label
        self._restic = Restic(self._layout, config, request.progress)
        self.location = self._restic.location
        # Exists once this host has opened the repository.
        self._marker = (
            self._layout.state / "backups" / f"opened-{hashlib.sha256(self.location.encode()).hexdigest()[:16]}"
        )

    @property
    def was_opened(self) -> bool:
        return self._marker.exists()

    def open(self) -> None:
        """Create the repository if this host never saw one there. Later, a missing one means that its disk is away."""
        try:
            self._restic.connect()
        except NoRepository:
            if self.was_opened:
                raise
            if not self._request.check:
                self._restic.create()
        if not (self.was_opened or self._request.check):
            make_directory(self._layout.state, self._layout.account, 0o700)
            make_directory(self._marker.parent, self._layout.account, 0o700)
            write_file(self._marker, "", self._layout.account)

    def save_brains(self) -> BackupReport:
        def write(directory: str) -> BackupReport:
            with Session(self._host, self._request) as session:
                clear_leftovers(session)
                return write_backup(
                    session, new_metadata(session, self.label, secrets=True), directory, with_state=True
                )

        return self.save(BRAINS, write)

    def save(self, system: str, write: Callable[[str], BackupReport]) -> BackupReport:
        """`write` takes the host lock, and writes an archive with secrets into the directory that it is given."""
        if self._request.check:
            self.open()
            return self._as_uploaded(write(""))
        with self._scratch() as scratch:
            if self._host.only:
                return self._save(system, write, scratch)
            with recording(self._layout, system, "to_repository") as errors:
                report = self._save(system, write, scratch)
                errors += report.errors
                return report

    def _as_uploaded(self, report: BackupReport) -> BackupReport:
        return replace(report, path=None, repository=self.location if report.path else "", notes=[])

    def _save(self, system: str, write: Callable[[str], BackupReport], scratch: Path) -> BackupReport:
        self.open()
        written = write(str(scratch))
        report = self._as_uploaded(written)
        if written.path is None:
            return report
        archive = verify(written.path)
        require_room(sum(archive.sizes.values()), scratch, "the upload")
        places = trees.split(archive, scratch, self._layout.account)
        archive.path.unlink()
        report.taken, report.size = archive.metadata.taken, 0
        for tree, place in places.items():
            self._request.progress("", f"uploading {tree}")
            # restic records the directory's path, which should not change from one backup to the next.
            place = place.rename(scratch / "snapshot")
            report.size += self._restic.back_up(place, self.label, report.taken, self._tags(archive, system, tree))
            shutil.rmtree(place)
        with editing_record(self._layout, system) as record:
            record.snapshots.update(dict.fromkeys(report.whole_parts, report.taken))
        self._journal(f"backed up {system}", f"{readable_size(report.size)} added")
        try:
            self._thin_out(system, report.taken)
        except BrainError as error:
            report.warnings.append(f"The backup is safe, but older ones were not thinned out: {error}")
        return report

    def _tags(self, archive: Archive, system: str, tree: str) -> dict[str, str]:
        tags = {"system": system, "part": tree, "scope": _NAMED if self._host.only else _WHOLE}
        if customer := customer_of(archive.metadata, tree):
            tags["customer"] = customer
        return tags

    def _thin_out(self, system: str, taken: str) -> None:
        """What killed runs uploaded goes first, or it could be kept in place of a day's whole backup."""
        if not self._host.only:
            whole = [each for each in self._of_system(self.label, system) if each.tags["scope"] == _WHOLE]
            before = max((each.time for each in whole if each.tags["part"] == HOST and each.time < taken), default="")
            self._restic.forget(each for each in whole if before < each.time < taken)
        self._restic.apply_retention(self.label, system)

    def snapshots(self, *, names: Collection[str] = (), customer: str = "", every_host: bool = False) -> list[Snapshot]:
        """Oldest first. `names` are brains, `memory`, or companion systems."""
        self._restic.connect()
        return [
            each
            for each in self._restic.snapshots(None if every_host else self.label)
            if (not names or name_of(each) in names) and (not customer or each.tags.get("customer") == customer)
        ]

    def _of_system(self, host: str, system: str) -> list[Snapshot]:
        return [each for each in self._restic.snapshots(host) if each.tags.get("system") == system]

    def forget(self, *, names: Collection[str] = (), customer: str = "", every_host: bool = False) -> Forgotten:
        """Delete every snapshot of these brains or of this customer, and then their data. Safe to repeat."""
        if not (names or customer):
            raise Refused([Fault("", "", "name the brains or the customer whose backups are to be deleted")])
        report = Forgotten(
            self._request.check, snapshots=self.snapshots(names=names, customer=customer, every_host=every_host)
        )
        for each in report.snapshots:
            report.add_change(f"delete the backups of {each.tags['part']} on {each.host}", each.time)
        if customer and report.snapshots:
            theirs = {(each.host, each.tags["part"]) for each in report.snapshots}
            unlabelled = (each for each in self._restic.snapshots() if not each.tags.get("customer"))
            for name in sorted({name_of(each) for each in unlabelled if (each.host, each.tags["part"]) in theirs}):
                report.warnings.append(f"Backups of {name} from when it had no customer stay; forget those by its name")
        if not report.check:
            # This also clears the local copy that a killed backup may have left.
            with self._scratch():
                self._restic.forget(report.snapshots)
                # Even with nothing to forget: a killed run may have got no further than that.
                self._restic.prune(completely=True)
            if report.snapshots:
                self._journal("forgot backups", customer or ", ".join(names))
        return report

    @contextmanager
    def fetched(self, limit: str, origin: str, system: str) -> Iterator[Path]:
        """The newest backup that `origin` took up to the time `limit`, as an archive that lasts for the block."""
        with self._scratch() as scratch:
            self._download(self._choose(limit, origin or self.label, system), scratch, lambda _: None)
            yield scratch / "backup.tar"

    def _choose(self, limit: str, origin: str, system: str) -> list[Snapshot]:
        """With brain_only, each of those brains' newest snapshot. Otherwise the newest backup that arrived whole."""
        self._restic.connect()
        everything = self._restic.snapshots()
        own = [each for each in everything if each.host == origin and each.tags.get("system") == system]
        earlier = [each for each in own if each.time <= limit]
        if self._host.only and system == BRAINS:
            chosen = {name_of(each): each for each in earlier if name_of(each) in self._host.only}
        else:
            taken = max((each.time for each in earlier if each.tags["part"] == HOST), default="")
            chosen = {each.tags["part"]: each for each in earlier if each.time == taken}
        if chosen:
            return list(chosen.values())
        what = ", ".join(self._host.only) or system
        if own:
            hint = f"its backups there run from {own[0].time} to {own[-1].time}"
        else:
            switch = self._request.phrase("brain_restore_from", "--from")
            hint = f"hosts that {switch} can name: {name_some([each.host for each in everything]) or 'none'}"
        raise Refused([Fault("", "", f"{self.location} has no such backup of {what} from {origin}; {hint}")])

    def _download(self, snapshots: list[Snapshot], scratch: Path, inspect: Callable[[Path], None]) -> None:
        require_room(2 * self._restic.size_of(snapshots), scratch, "fetching the backup")
        places = {each.tags["part"]: scratch / each.id for each in snapshots}
        for each in snapshots:
            self._request.progress("", f"fetching {each.tags['part']} of {each.time}")
            self._restic.restore(each, scratch / each.id)
        trees.join(places, scratch / "backup.tar")
        for place in places.values():
            inspect(place)
            shutil.rmtree(place)

    def prove(self, system: str) -> Report:
        """Fetch the newest backup as a restore would, and check the archive and every database. No brain is touched."""
        report, checked = Report(), []

        def check_databases(place: Path) -> None:
            # Each check may remove the files that SQLite keeps beside a database.
            for path in [path for path in place.rglob("*") if path.is_file() and _is_database(path)]:
                checked.append(path)
                if not _is_intact(path):
                    report.errors.append(f"{path.relative_to(place)} in the newest backup fails SQLite's check")

        with self._scratch() as scratch, recording(self._layout, system, "proof") as errors:
            self._download(self._choose("9999", self.label, system), scratch, check_databases)
            archive = verify(scratch / "backup.tar")
            report.errors += [
                f"{part} is not in the newest backup: {why}" for part, why in archive.metadata.missing.items()
            ]
            errors += report.errors
        if not report.errors:
            report.notes.append(
                f"Proved {archive.metadata.description}: {len(checked)} databases of {system} are intact."
            )
        self._journal(f"proved a restore of {system}", "; ".join(report.errors))
        return report

    def maintain(self, systems: Collection[str]) -> Report:
        """What the timer does after its backups: once a week, prove a restore and free the space of old snapshots."""
        report, records, proved = Report(), load_records(self._layout), False
        for system in (each for each in systems if each in records and records[each].snapshots):
            proof = records[system].proof
            if proof.failure or not proof.succeeded or time.time() - epoch(proof.succeeded) > PROOF_INTERVAL:
                try:
                    report.absorb(self.prove(system))
                    proved = True
                except BrainError as error:
                    report.errors.append(str(error))
        try:
            if proved:
                self._restic.prune()
        except BrainError as error:
            report.warnings.append(str(error))
        return report

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        """An empty private directory, which also keeps two runs on this host from using the repository at once."""
        account, parent = self._layout.account, self._layout.archives
        make_directory(parent, account, 0o700)
        make_directory(guard := parent / f".{self._host.prefix}.repository", account, 0o700)
        with locked(guard, "run as brain_user"):
            scratch = guard / "scratch"
            shutil.rmtree(scratch, ignore_errors=True)
            make_directory(scratch, account, 0o700)
            try:
                yield scratch
            finally:
                shutil.rmtree(scratch, ignore_errors=True)

    def _journal(self, what: str, why: str) -> None:
        with suppress(OSError):
            Journal(self._layout, self._request.who, self._request.command).add(self.location, what, why)


def name_of(snapshot: Snapshot) -> str:
    """The brain, `memory` or companion system that a snapshot holds. Empty for a host's or a customer's own files."""
    system = snapshot.tags.get("system", "")
    return system if system != BRAINS else instance_of(snapshot.tags["part"]) or ""


def _is_database(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(worker.SQLITE_MAGIC)) == worker.SQLITE_MAGIC


def _is_intact(path: Path) -> bool:
    with suppress(sqlite3.Error), closing(sqlite3.connect(path)) as database:
        return worker.passes_check(database)
    return False
