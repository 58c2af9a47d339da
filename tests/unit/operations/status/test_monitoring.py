"""Metrics, alert rules and the fleet table. tests/unattended runs them under a real Prometheus."""

import json
import re
import shutil
import subprocess
import time
from collections import namedtuple
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from ansible_collections.binabik.brain.plugins.module_utils._operations.status import upkeep
from ansible_collections.binabik.brain.plugins.module_utils._operations.status.findings import make_finding
from ansible_collections.binabik.brain.plugins.module_utils._operations.status.fleet import fleet_status
from ansible_collections.binabik.brain.plugins.module_utils._operations.status.metrics import METRICS, metrics_text
from ansible_collections.binabik.brain.plugins.module_utils._operations.status.report import (
    BackupStatus,
    BrainStatus,
    DiskStatus,
    HostStatus,
)
from tests.support.parts import missing

ROOT = Path(__file__).parents[4]
MONITORING = ROOT / "monitoring"
CUSTOMER = 'Acme "Robots" \\ Co'


def hours_ago(hours):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - hours * 3600))


def full_status():
    busy = BrainStatus(
        "b", "running", image="brain:2", customer=CUSTOMER, mission="busy", busy_since=hours_ago(0.1), stale=[]
    )
    busy.last_backup, busy.last_deploy, busy.last_deploy_time, busy.key_issued = (
        hours_ago(5),
        "undone",
        hours_ago(1),
        1e9,
    )
    stopped = BrainStatus(
        "a", "stopped", image="brain:1", mission="idle", held="held", findings=[make_finding("paused")]
    )
    return HostStatus(
        brains=[busy, stopped],
        findings=[make_finding("disk_low", path="/", free="1 GB")],
        backups={"brains": BackupStatus(hours_ago(5), "", "it was killed", "")},
        disks=[DiskStatus("/", 1, 10)],
    )


@pytest.fixture(scope="module")
def promtool():
    """Unpacked and not installed, since Debian's package would start a server."""
    cache = ROOT / ".cache/prometheus"
    if found := shutil.which("promtool") or shutil.which("promtool", path=cache / "usr/bin"):
        return found
    if not shutil.which("apt-get"):
        missing("promtool")
    cache.mkdir(parents=True, exist_ok=True)
    for package in ("promtool", "prometheus"):
        subprocess.run(["apt-get", "download", package], cwd=cache, capture_output=True, check=False)
        for path in cache.glob("*.deb"):
            subprocess.run(["dpkg-deb", "-x", path, cache], check=True)
            path.unlink()
        if found := shutil.which("promtool", path=cache / "usr/bin"):
            return found
    return missing("promtool")


def test_promtool_accepts_the_metrics_and_each_rule_fires_only_when_it_should(promtool):
    text = metrics_text(full_status(), "brain-")
    for arguments in (["check", "metrics"], ["test", "rules", MONITORING / "alerts_test.yml"]):
        done = subprocess.run([promtool, *arguments], input=text, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr


def test_the_metrics_say_what_the_status_does():
    families = {each.name: each.samples for each in text_string_to_metric_families(metrics_text(full_status(), "x-"))}
    assert families.keys() == {f"binabik_{name}" for name in METRICS}
    by_brain = {name: {each.labels.get("brain"): each.value for each in samples} for name, samples in families.items()}
    assert by_brain["binabik_brain_verdict"] == {"a": 2, "b": 0}
    assert by_brain["binabik_brain_busy"] == {"a": 0, "b": 1}
    assert by_brain["binabik_brain_last_deploy_failed"] == {"b": 1}
    assert by_brain["binabik_brain_last_backup_timestamp_seconds"] == {
        "a": 0,
        "b": pytest.approx(time.time() - 18000, abs=60),
    }
    assert by_brain["binabik_backup_failed"] == {None: 1}
    assert families["binabik_brain_info"][0].labels["customer"] == CUSTOMER


def test_the_rules_the_dashboard_and_the_manual_name_real_metrics():
    rules, manual = (MONITORING / "alerts.yml").read_text(), (ROOT / "docs/monitoring.md").read_text()
    dashboard = json.dumps(json.loads((MONITORING / "dashboard.json").read_text()))
    assert set(re.findall(r"binabik_(\w+)", rules + dashboard)) <= METRICS.keys()
    alerts = re.findall(r"alert: (\w+)", rules)
    assert [name for name in (*METRICS, *alerts) if f"`{name}`" not in manual] == []
    assert [name for name in alerts if name not in (MONITORING / "alerts_test.yml").read_text()] == []


def test_the_fleet_table_is_sorted_and_has_the_hosts_that_did_not_answer():
    fleet = fleet_status({"lab2": {"unreachable": True, "msg": "No route\nto host"}, "lab1": full_status().as_dict()})
    assert [re.split(" {2,}", line) for line in fleet.lines()] == [
        ["HOST", "BRAIN", "CUSTOMER", "IMAGE", "VERDICT", "BUSY", "BACKUP AGE"],
        ["lab1", "a", "-", "brain:1", "broken", "no, held", "never"],
        ["lab1", "b", CUSTOMER, "brain:2", "alive", "yes, for 6 min", "5 h"],
        ["lab1", "-", "-", "-", "alive (disk_low)", "-", "-"],
        ["lab2", "-", "-", "-", "unreachable", "-", "-"],
        ["lab2 gave no status: No route to host"],
    ]
    assert fleet.as_dict()["fleet"]["verdict"] == "broken"


@pytest.mark.parametrize(
    ("free", "size", "codes"),
    [(16, 100, []), (14, 100, ["disk_low"]), (0.9, 100, ["disk_full"]), (200, 4000, []), (0.5, 1, [])],
)
def test_a_disk_warns_before_it_is_full(monkeypatch, tmp_path, free, size, codes):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("usage", "free total")(free * 1e9, size * 1e9))
    upkeep._add_disks(status := HostStatus(), [tmp_path, tmp_path.parent, tmp_path / "absent"])
    assert [finding.code for finding in status.findings] == codes
