"""A status as Prometheus metrics. Times are time stamps, so that an age goes on growing when the metrics stop."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import Any

from ..._base.clock import epoch, is_time_stamp
from ..._base.errors import BrainError
from ..._session.missions import BUSY
from ..._settings.status import VERDICTS
from .report import BrainStatus, HostStatus
from .upkeep import FAILED_DEPLOYS

METRICS = {
    "status_timestamp_seconds": "When these metrics were measured.",
    "host_verdict": "The worst verdict on the host: 0 is alive, 1 degraded and 2 broken.",
    "host_finding": "1 for each finding about the host itself.",
    "brain_info": "1 for each brain and for memory, with its image and robot.",
    "brain_verdict": "0 is alive, 1 degraded and 2 broken.",
    "brain_finding": "1 for each finding about a brain.",
    "brain_busy": "1 while a mission is under way.",
    "brain_held": "1 while a hold keeps deploys from stopping it.",
    "brain_stale": "1 if a new container would differ from the running one.",
    "brain_restarts": "How often Docker has restarted it since it was last started on purpose.",
    "brain_last_deploy_failed": "1 if its latest deploy failed or was undone.",
    "brain_last_deploy_timestamp_seconds": "When its latest deploy ended.",
    "brain_last_backup_timestamp_seconds": "When its data was last saved whole, or 0.",
    "backup_repository_configured": "1 if the host has a backup repository.",
    "backup_timestamp_seconds": "When a system was last backed up, or 0.",
    "backup_failed": "1 if the latest backup to the repository failed or was killed.",
    "restore_proof_timestamp_seconds": "When a restore was last proved, or 0.",
    "restore_proof_failed": "1 if the latest attempt to prove a restore failed.",
    "key_issued_timestamp_seconds": "When a key or token got its present value.",
    "disk_free_bytes": "Free space on each disk that holds data or images.",
    "disk_size_bytes": "The size of that disk.",
}
_Sample = tuple[str, dict[str, str], float]


def metrics_text(status: HostStatus, prefix: str) -> str:
    """Every sample has the label `prefix`, since one machine may hold several installations."""
    try:
        from prometheus_client import CollectorRegistry, generate_latest
        from prometheus_client.core import GaugeMetricFamily
    except ImportError:
        raise BrainError("metrics need the package python3-prometheus-client") from None
    families = {name: GaugeMetricFamily(f"binabik_{name}", text) for name, text in METRICS.items()}
    for name, labels, value in _samples(status):
        families[name].add_sample(f"binabik_{name}", {"prefix": prefix, **labels}, float(value))

    class Collector:
        def collect(self) -> Any:
            return [family for family in families.values() if family.samples]

    registry = CollectorRegistry()
    registry.register(Collector())
    return generate_latest(registry).decode()


def _samples(status: HostStatus) -> Iterator[_Sample]:
    yield "status_timestamp_seconds", {}, time.time()
    yield "host_verdict", {}, VERDICTS.index(status.verdict)
    yield from (("host_finding", {"code": code}, 1) for code in sorted({each.code for each in status.findings}))
    for row in status.containers:
        yield from _brain_samples(row)
    yield "backup_repository_configured", {}, status.has_repository
    for system, backups in status.backups.items():
        yield "backup_timestamp_seconds", {"system": system}, _seconds(backups.last_backup)
        yield "backup_failed", {"system": system}, bool(backups.backup_failure)
        yield "restore_proof_timestamp_seconds", {"system": system}, _seconds(backups.last_proof)
        yield "restore_proof_failed", {"system": system}, bool(backups.proof_failure)
    yield from (("key_issued_timestamp_seconds", {"key": key}, when) for key, when in status.secrets_issued.items())
    for disk in status.disks:
        yield "disk_free_bytes", {"path": disk.path}, disk.free
        yield "disk_size_bytes", {"path": disk.path}, disk.size


def _brain_samples(row: BrainStatus) -> Iterator[_Sample]:
    labels = {"brain": row.name, "customer": row.customer}
    yield "brain_info", {**labels, "image": row.image, "robot_id": row.robot_id}, 1
    yield "brain_verdict", labels, VERDICTS.index(row.verdict)
    yield from (("brain_finding", {**labels, "code": code}, 1) for code in sorted({each.code for each in row.findings}))
    yield "brain_busy", labels, row.mission == BUSY
    yield "brain_held", labels, bool(row.held)
    yield "brain_restarts", labels, row.restarts
    yield "brain_last_backup_timestamp_seconds", labels, _seconds(row.last_backup)
    if row.stale is not None:
        yield "brain_stale", labels, bool(row.stale)
    if row.last_deploy:
        yield "brain_last_deploy_failed", labels, row.last_deploy in FAILED_DEPLOYS
        yield "brain_last_deploy_timestamp_seconds", labels, _seconds(row.last_deploy_time)
    if row.key_issued is not None:
        yield "key_issued_timestamp_seconds", {"key": f"{row.name} identity"}, row.key_issued


def _seconds(stamp: str) -> float:
    return epoch(stamp) if is_time_stamp(stamp) else 0
