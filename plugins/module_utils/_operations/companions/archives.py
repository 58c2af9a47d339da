"""Back up and restore one system, in an archive of its own that has the format of a brain host's."""

from __future__ import annotations

import socket
from collections.abc import Mapping
from pathlib import Path

from ..._base.errors import BrainError
from ..._files.atomic import make_directory
from ..._files.space import require_room
from ..._session.report import Report
from ..backup.archive import Archive
from ..backup.backup import BackupReport, unused_name, write_archive
from ..backup.helper import run_worker, scratch_in
from .companion import Companion, RestoreSource
from .stack import new_stamp


def back_up(companion: Companion, *, directory: str = "", secrets: bool = False, label: str = "") -> BackupReport:
    session, stack, label = companion.session, companion.stack, label or socket.gethostname()
    layout = session.layout
    if companion.absent:
        return BackupReport(stack.check)
    if not stack.live:
        raise BrainError(f"{stack.system} is not on this host; run site")
    place = (layout.resolve(directory) if directory else layout.shared / "backups").resolve()
    path = unused_name(place, f"{label}-{stack.system}")
    result = BackupReport(stack.check, path=path, parts=[f"the data of {stack.system}"])
    result.notes.append("It holds secrets, unencrypted." if secrets else "Left out: the clients' tokens.")
    if stack.check:
        return result
    companion.swapper.recover()
    result.absorb(stack.report)
    session.begin_changes()
    with scratch_in(session, stack.directory) as scratch, companion.export(scratch) as (parts, facts):
        if inside := next((part for part in parts.values() if place.is_relative_to(part)), None):
            raise BrainError(f"{place} is inside {inside}, which is being backed up; choose another directory")
        kept = companion.client_secret_files() if secrets else []
        files = {str(file.relative_to(companion.keyring.directory)): file.read_bytes() for file in kept}
        images = {name: container.spec.image for name, container in stack.live.items()}
        header = {"host": label, "system": stack.system, "secrets": secrets, "withheld": [], "instances": {}}
        header.update(facts, images=images)
        write_archive(
            session, companion.python_image, path, {name: (at, True) for name, at in parts.items()}, files, header
        )
    result.parts, result.size = list(parts), path.stat().st_size
    session.journal.add(str(path), "backed up", "with secrets" if secrets else "")
    return result


def restore(companion: Companion, found: Archive, *, replace_settings: bool = False) -> Report:
    """Converge the system on the archive's data, installing it if need be. The data in use is set aside."""
    session, stack, account = companion.session, companion.stack, companion.session.layout.account
    if companion.absent:
        raise BrainError(f"{stack.system}_state is absent; make it present first. Nothing was changed.")
    secrets = {}
    for name, content in found.settings.items():
        path = companion.keyring.directory / name
        # One that is here already may have replaced a leaked one.
        if not path.exists() or (replace_settings and path.read_bytes() != content):
            secrets[path] = content

    def run(scratch: Path) -> Report:
        def unpack(targets: Mapping[str, Path]) -> None:
            require_room(sum(found.sizes[part] for part in targets), stack.directory, "the restore")
            for target in targets.values():
                make_directory(target, account, 0o700)
            job = {"action": "unpack", "archive": found.path, "targets": targets, "common": list(targets)}
            job.update({"from": found.header["uid"], "to": [account.uid, account.gid]})
            run_worker(session, companion.python_image, scratch, [found.path, *targets.values()], job)

        return companion.apply(
            RestoreSource(found.header, new_stamp(), frozenset(found.sizes), scratch, secrets, unpack)
        )

    if stack.check:
        return run(stack.directory)
    session.begin_changes()
    make_directory(stack.directory, account, 0o700)
    with scratch_in(session, stack.directory) as scratch:
        return run(scratch)
