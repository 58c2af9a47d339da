"""What a status says about keeping the host in order: deploys, backups, key ages and free disk space."""

from __future__ import annotations

import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ..._base.clock import epoch, is_time_stamp
from ..._base.errors import BrainError
from ..._base.text import readable_size
from ..._session.report import DOWN, FAILED, UNDONE
from ..._session.session import Session
from ..._settings.contract import MEMORY
from ..._state.backups import BRAINS, config_path, load_records
from ..backup.parts import BRAIN
from .findings import make_finding
from .report import BackupStatus, DiskStatus, HostStatus

FAILED_DEPLOYS = (UNDONE, FAILED, DOWN)
_DEPLOYS = ("created", "recreated", *FAILED_DEPLOYS)
# Free space has to be under both the share of the disk and the number of bytes.
_DISK_LIMITS = {"disk_full": (0.05, 10**9), "disk_low": (0.15, 20 * 10**9)}


def add_upkeep(session: Session, status: HostStatus) -> None:
    rows = {row.name: row for row in status.containers}
    with suppress(BrainError, OSError):
        for entry in session.journal.entries():
            if entry["subject"] in rows and entry["what"] in _DEPLOYS:
                rows[entry["subject"]].last_deploy, rows[entry["subject"]].last_deploy_time = (
                    entry["what"],
                    entry["when"],
                )
    for name, record in session.state.features.identities.records.items():
        if name in rows:
            rows[name].key_issued = min(record.issued.values(), default=None)
    status.secrets_issued = {
        slot: epoch(when) for slot, when in session.state.secret_history.since.items() if is_time_stamp(when)
    }
    with suppress(OSError):  # A state that is closed to this account is a finding already.
        _add_backups(session, status)
    layout = session.layout
    _add_disks(status, [layout.shared, *map(layout.data_directory, rows), layout.root, *_engine_root(session)])


def _add_backups(session: Session, status: HostStatus) -> None:
    """On a host with a repository only that counts, since an archive on the same disk would not outlive the host."""
    status.has_repository = config_path(session.layout).exists()
    for system, record in load_records(session.layout).items():
        saved = record.snapshots if status.has_repository or not record.archives else record.archives
        failures = (record.to_repository.failure, record.proof.failure) if saved is record.snapshots else ("", "")
        status.backups[system] = BackupStatus(max(saved.values(), default=""), record.proof.succeeded, *failures)
        for code, why in zip(("backup_failed", "proof_failed"), failures, strict=True):
            if why:
                status.findings.append(make_finding(code, system=system, why=why))
        for row in status.containers if system == BRAINS else ():
            row.last_backup = saved.get(MEMORY if row.name == MEMORY else BRAIN + row.name, "")


def _engine_root(session: Session) -> list[Path]:
    with suppress(BrainError), session.engine.api("ask where Docker keeps its data") as api:
        return [Path(api.info()["DockerRootDir"])]
    return []


def _add_disks(status: HostStatus, paths: Iterable[Path]) -> None:
    disks: dict[int, DiskStatus] = {}
    for path in paths:
        with suppress(OSError):
            usage = shutil.disk_usage(path)
            disks.setdefault(path.stat().st_dev, DiskStatus(str(path), usage.free, usage.total))
    status.disks = list(disks.values())
    for disk in status.disks:
        for code, (share, most) in _DISK_LIMITS.items():
            if disk.free < min(disk.size * share, most):
                status.findings.append(make_finding(code, path=disk.path, free=readable_size(disk.free)))
                break
