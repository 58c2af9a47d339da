"""Backup, restore and status after hand interventions, on unusual disks, and across hosts."""

import json
import os
import signal
import socket
import threading

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._base.clock import now
from ansible_collections.binabik.brain.plugins.module_utils._base.errors import BrainError, Refused
from ansible_collections.binabik.brain.plugins.module_utils._deploy.guard import Guard
from ansible_collections.binabik.brain.plugins.module_utils._operations.backup import helper
from ansible_collections.binabik.brain.plugins.module_utils._operations.status.survey import survey
from ansible_collections.binabik.brain.plugins.module_utils._plan.request import Request
from ansible_collections.binabik.brain.plugins.module_utils._session.session import Session
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host
from ansible_collections.binabik.brain.plugins.module_utils._state.offboarding import DepartedBrain, OffboardRecord
from ansible_collections.binabik.brain.plugins.module_utils._state.records import InstanceRecord
from tests.engine.deploy.test_data_directories import mount_disk  # noqa: F401
from tests.support.backups import brain, bring_back, results, starts, take
from tests.support.brainctl import brainctl
from tests.support.killing import converge_until
from tests.support.waiting import wait_for

HOLD_A_LOCK = """
import sqlite3, time
database = sqlite3.connect("/app/data/cache.db", isolation_level=None)
database.executescript("CREATE TABLE t (x); BEGIN EXCLUSIVE; INSERT INTO t VALUES (1)")
open("/app/data/locked", "w")
time.sleep(600)
"""


def test_an_interrupted_deploy_is_saved_as_it_is_and_a_refused_restore_leaves_it(host, new_host, robot):
    settings = {"instances": [brain("a", robot)]}
    assert not host.converge(**settings).errors
    host.write_rows("a", 5)
    converge_until(host.settings(**settings, image=host.variant(drain=0)), "save_swap", 2)
    host.container("a.next").start()
    host.wait_ready("a.next")
    host.write_rows("a.next", 100)
    host.container("a.next").pause()
    before = starts(host)
    backup = take(host)
    assert not backup.errors
    assert "a deploy of it was interrupted" in backup.warnings[0]
    with pytest.raises(Refused):
        bring_back(host, backup.path, restore_from="elsewhere")
    assert (starts(host), host.container("a.next").status) == (before, "paused")
    host.container("a.next").unpause()
    assert host.rows("a.next") == 105
    host.write_rows("a.next", 1)
    assert results(bring_back(host, backup.path))["brain/a"] == "restored"
    assert (host.rows("a"), list(host.ids())) == (105, ["a"])


def test_a_locked_database_is_named_and_a_stuck_backup_ends(host, robot, monkeypatch):
    host.converge(instances=[brain("a", robot)])
    host.container("a").exec_run(["python3", "-c", HOLD_A_LOCK], detach=True)
    wait_for((host.shared / "brain/a/locked").exists)
    monkeypatch.setattr(helper, "LOCK_SECONDS", 0.5)
    backup = take(host)
    (error,) = backup.errors
    assert error.startswith("brain/a/cache.db stayed locked")

    monkeypatch.setattr(helper, "LOCK_SECONDS", 600)
    with monkeypatch.context() as patch, pytest.raises(BrainError, match=r"brain/a/cache\.db made no progress in 3 s"):
        patch.setattr(helper, "STALL_SECONDS", 3)
        take(host)

    def press_ctrl_c():
        wait_for(lambda: any(b"cache" in path.read_bytes() for path in backup.path.parent.glob("*/heartbeat")))
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=press_ctrl_c).start()
    with pytest.raises(BrainError, match="Interrupted"):
        take(host)
    assert (list(backup.path.parent.iterdir()), list(host.ids())) == ([backup.path], ["a"])


def test_a_database_that_is_a_link_to_a_mounted_disk_is_saved(host, robot):
    (disk := host.directory / "disk").mkdir()
    (host.shared / "brain/a").mkdir(parents=True)
    (host.shared / "brain/a/brain.db").symlink_to("/mnt/disk/brain.db")
    assert not host.converge(
        instances=[brain("a", robot, mounts=[{"source": str(disk), "target": "/mnt/disk"}])]
    ).failed
    host.write_rows("a", 5)
    backup = take(host)
    host.write_rows("a", 3)
    done = bring_back(host, backup.path)
    assert (backup.errors, done.errors, host.rows("a")) == ([], [], 5)
    assert all("brain.db is a link to /mnt/disk/brain.db" in report.warnings[0] for report in (backup, done))
    assert host.stored_rows(disk) == 8


def test_a_directory_that_is_away_is_named_and_one_with_two_names_is_saved_once(host, robot):
    settings = {"instances": [brain("a", robot), brain("b", robot, memory="admin")]}
    (disk := host.directory / "disk").mkdir()
    (host.shared / "brain").mkdir(parents=True)
    (host.shared / "brain/b").symlink_to(disk)
    assert not host.converge(**settings).errors
    host.write_rows("a", 5)
    host.container("a").stop()
    host.container("a").rename(f"{host.prefix}a-old")
    assert not host.converge(**settings).failed
    host.container("memory").rename(f"{host.prefix}memory-old")
    whole = take(host)
    assert (whole.errors, "memory" in whole.parts) == ([], True)
    host.container("memory-old").rename(f"{host.prefix}memory")
    assert [part for part in whole.parts if "/" in part] == ["brain/a", "brain/b"]

    disk.rename(disk.with_name("away"))
    backup = take(host)
    (error,) = backup.errors
    assert error.startswith("brain/b is not in the backup") and "is its disk mounted?" in error
    with pytest.raises(Refused, match=r"brain/b: .* is its disk mounted"):
        bring_back(host, whole.path)
    host.write_rows("a", 1)
    done = bring_back(host, backup.path)
    assert (done.errors, host.rows("a")) == ([], 5)
    assert "brain/b is not in it" in done.warnings[0]
    disk.mkdir()
    assert "was it moved, or its disk unmounted?" in take(host, check=True).errors[0]


def test_another_hosts_archive_fills_an_empty_host_and_replaces_data_only_when_asked(host, new_host, robot):
    settings = {"instances": [brain("a", robot, memory="admin")]}
    with new_host() as old:
        old.converge(**settings)
        old.write_rows("a", 5)
        archive = take(old, label="ha").path
        key, token = bring_back(host, archive, label="hb").warnings
        assert "operator key" in key and key.endswith("the operators of a")
        assert "memory token" in token and token.endswith("rap-1")
        assert not host.converge(**settings).failed
        (row,) = survey(parse_host(host.settings(**settings)), ["a"]).brains
        assert (row.verdict, row.last_stop) == ("alive", "restored")

        host.write_rows("a", 1)
        before = starts(host)
        for name in ({"label": "hb"}, {}):
            with pytest.raises(Refused, match=r"another host, ha, and would replace brain/a, .*brain_restore_from=ha"):
                bring_back(host, archive, **name)
        with pytest.raises(Refused, match="is ha's, not hc's"):
            bring_back(host, archive, restore_from="hc")
        assert starts(host) == before
        assert bring_back(host, archive, check=True, label="ha").changed
        assert not bring_back(host, archive, label="hb", restore_from="ha").errors
        assert host.rows("a") == 5


def test_status_reports_whatever_is_damaged_or_contradictory(host, robot):
    host.converge(instances=[brain("a", robot, primary=True), brain("b", robot)])
    state = host.shared / "state" / host.prefix / "state.json"
    stored = json.loads(state.read_text())
    stored["instances"]["b"]["settings"]["primary"] = True

    def seen():
        run = brainctl(host, "status", "--json")
        document = json.loads(run.out)
        assert {name: row["container"] for name, row in document["brains"].items()} == {"a": "running", "b": "running"}
        return run.rc, [finding["problem"] for finding in document["findings"] if finding["code"] != "disk_low"]

    state.write_text(json.dumps(stored))
    assert seen() == (0, [])
    state.with_name("deploys").mkdir(exist_ok=True)
    (record := state.with_name("deploys") / "a.json").write_text("{")
    assert seen() == (3, [])
    record.unlink()
    stored["features"]["images"] = None
    state.write_text(json.dumps(stored))
    status, (problem,) = seen()
    assert status == 3 and "damaged at features.images" in problem


def test_a_restore_ends_no_mission_and_respects_a_hold(host, robot, monkeypatch):
    settings = {"instances": [brain("a", robot), brain("b", robot)], "wait_idle": 0}
    assert not host.converge(**settings).errors
    archive = take(host).path
    for name in "ab":
        host.write_rows(name, 1)
    host.start_mission("a")
    before = starts(host)
    assert results(bring_back(host, archive, check=True, settings=settings))["brain/a"] == "deferred"
    # The early look misses the mission, as if it began while the archive was being unpacked.
    with monkeypatch.context() as patch:
        patch.setattr(Guard, "wait_for", lambda *_: {})
        done = bring_back(host, archive, settings=settings)
    assert results(done) == {"brain/a": "deferred", "brain/b": "restored", "pricing": "kept", "recoveries": "kept"}
    assert (done.errors, host.rows("a"), host.rows("b"), starts(host)["a"]) == ([], 1, 0, before["a"])
    assert not [*host.shared.rglob("*.partial-*"), *host.shared.glob("state/*/deploys/*")]
    assert "since it is busy" in brainctl(host, "restore", "latest", "a", "--wait-idle", "0").err
    brainctl(host, "hold", "b", "--for", "1h", "--reason", "a demo").ok()
    done = bring_back(host, archive, settings={**settings, "interrupt": True})
    assert (results(done)["brain/a"], results(done)["brain/b"], host.rows("a")) == ("restored", "deferred", 0)
    assert any("its mission was ended" in warning for warning in done.warnings)


def test_an_offboarded_customer_does_not_come_back_unasked(new_host):
    with new_host() as old, new_host() as new:
        for directory in (
            old.shared / "brain/a",
            old.shared / "brain/b",
            old.shared / "customers/acme/recoveries",
            old.root / "secrets",
        ):
            directory.mkdir(parents=True)
            (directory / "a.env").write_text("OPERATOR_KEY=theirs\n")
        with Session(parse_host(old.settings()), Request()) as session:
            session.state.instances["a"] = InstanceRecord(settings={"name": "a", "customer": "acme"})
            session.save()
        archive = take(old, secrets=True).path
        with Session(parse_host(new.settings()), Request()) as session:
            session.state.features.offboarded["acme"] = OffboardRecord(now(), "ops", {"a": DepartedBrain("rap-1")})
            session.save()
        done = bring_back(new, archive)
        assert results(done) == {"brain/a": "kept", "customer-recoveries/acme": "kept", "brain/b": "restored"}
        assert [path.parent.name for path in new.directory.rglob("a.env")] == ["b"]
        with Session(parse_host(new.settings()), Request()) as session:
            session.state.features.offboarded.clear()
            session.state.instances["a"] = InstanceRecord(settings={"name": "a", "customer": "bolt"})
            session.save()
        done = bring_back(new, archive, check=True, restore_from=socket.gethostname())
        assert "it holds acme's data, and the brain is now bolt's" in done.parts["brain/a"][1]
        assert results(bring_back(new, archive, settings={"only": ["a"]})) == {"brain/a": "restored"}


def test_a_renamed_brain_gets_its_data_back_on_a_mount_point(host, robot, mount_disk):  # noqa: F811
    assert not host.converge(instances=[brain("a", robot)]).errors
    host.write_rows("a", 5)
    archive = take(host).path
    settings = {"instances": [brain("b", robot, renamed_from="a")]}
    assert not host.converge(**settings).errors
    host.container("b").stop()
    mount_disk(data := host.shared / "brain/b")
    host.container("b").start()
    host.wait_ready("b")
    host.write_rows("b", 2)
    done = bring_back(host, archive, settings=settings)
    assert (done.errors, results(done)["brain/b"], host.rows("b"), data.is_mount()) == ([], "restored", 5, True)
    assert host.stored_rows(next(data.parent.glob("b.before-restore-*"))) == 2
    assert not host.converge(**settings).changed
