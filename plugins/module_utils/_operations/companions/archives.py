"""Back up and restore one companion system. Its archive has the same format as a brain host's."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from ..._base.errors import BrainError
from ..._deploy.recovery import clear_leftovers
from ..._files.atomic import make_directory
from ..._files.disk import Disk
from ..._files.space import require_room
from ..._session.report import Report
from ..._state.backups import editing_record
from ..._state.companions import PASSED
from ..backup.archive import Archive
from ..backup.backup import BackupReport, new_archive_path, new_metadata
from ..backup.helper import scratch_in, unpack_archive, write_archive
from ..backup.restore import require_origin
from .companion import Companion, RestoreSource
from .stack import new_stamp


def back_up(
    companion: Companion, *, directory: str = "", secrets: bool = False, label: str = "", temporary: bool = False
) -> BackupReport:
    """A `temporary` archive is on its way to a repository, and is not recorded as a backup on this host."""
    session, stack = companion.session, companion.stack
    report = BackupReport(stack.check)
    if companion.absent:
        return report
    if not stack.live:
        raise BrainError(f"{stack.system} is not on this host; run site")
    metadata = new_metadata(session, label, secrets=secrets)
    metadata.system = stack.system
    report.path = new_archive_path(
        session, directory, f"{metadata.host}-{stack.system}", companion.archived_directories
    )
    report.parts = [f"the data of {stack.system}"]
    report.notes.append("It holds secrets, unencrypted." if secrets else "Left out: the clients' tokens.")
    _require_usable_data(companion, report)
    if stack.check:
        return report
    clear_leftovers(session)
    session.begin_changes()
    metadata.images = {name: container.spec.image for name, container in stack.live.items()}
    secret_files = companion.client_secret_files() if secrets else []
    files = {str(file.relative_to(companion.keyring.directory)): file.read_bytes() for file in secret_files}
    with scratch_in(session, stack.directory) as scratch, companion.export(scratch) as (directories, facts):
        metadata.facts = facts
        parts = {name: (path, True) for name, path in directories.items()}
        report.absorb(write_archive(session, companion.python_image, report.path, parts, files, metadata))
    report.parts, report.size, report.taken = list(parts), report.path.stat().st_size, metadata.taken
    if not temporary:
        session.journal.add(str(report.path), "backed up", "with secrets" if secrets else "")
        with editing_record(session.layout, stack.system) as record:
            record.archives.update(dict.fromkeys(report.whole_parts, metadata.taken))
    report.absorb(session.notices)
    return report


def _require_usable_data(companion: Companion, report: Report) -> None:
    """A backup recovers nothing. It saves the data that is being served, but not what a killed run left half done."""
    stack, swap = companion.stack, companion.stack.record.swap
    if not swap.phase:
        return
    changed_data = swap.notes.dump or swap.notes.restore or swap.notes.vault
    if changed_data and swap.phase != PASSED and not all(map(stack.running, swap.new)):
        raise BrainError(f"a deploy of {stack.system} was interrupted while it changed the data; run site first")
    report.warnings.append(f"{stack.system}: a deploy was interrupted, and this is the data in use; run site")


def restore(
    companion: Companion, archive: Archive, *, replace_settings: bool = False, label: str = "", restore_from: str = ""
) -> Report:
    """Deploy the system on the archive's data, installing it if need be. The data in use is set aside."""
    session, stack, account = companion.session, companion.stack, companion.session.layout.account
    if companion.absent:
        raise BrainError(f"{stack.system}_state is absent; make it present first. Nothing was changed.")
    has_data = any(map(Disk().has_entries, [companion.database.data, *companion.archived_directories]))
    require_origin(session, archive, [stack.system] if has_data else [], label, restore_from)
    secrets = {}
    for name, content in archive.settings.items():
        path = companion.keyring.directory / name
        # A secret that is here already may have replaced a leaked one.
        if not path.exists() or (replace_settings and path.read_bytes() != content):
            secrets[path] = content

    def unpack(targets: Mapping[str, Path]) -> None:
        require_room(sum(archive.sizes[part] for part in targets), stack.directory, "the restore")
        for target in targets.values():
            make_directory(target, account, 0o700)
        unpack_archive(session, companion.python_image, archive, targets, operator_parts=targets)

    def deploy(scratch: Path) -> Report:
        parts = frozenset(archive.sizes)
        return companion.apply(RestoreSource(archive.metadata, new_stamp(), parts, scratch, secrets, unpack))

    if stack.check:
        return deploy(stack.directory)
    session.begin_changes()
    make_directory(stack.directory, account, 0o700)
    with scratch_in(session, stack.directory) as scratch:
        return deploy(scratch)
