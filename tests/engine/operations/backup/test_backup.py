"""Backup and restore on a real engine. Molecule repeats them over SSH, for an account that cannot read the stores."""

import shutil
import socket
import stat
import tarfile
import time
from pathlib import Path

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import BrainError
from ansible_collections.binabik.brain.plugins.module_utils._deploy import snapshots
from ansible_collections.binabik.brain.plugins.module_utils._operations.backup.backup import back_up
from ansible_collections.binabik.brain.plugins.module_utils._operations.status.survey import survey
from ansible_collections.binabik.brain.plugins.module_utils._plan.request import Request
from ansible_collections.binabik.brain.plugins.module_utils._session.session import Session
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host
from ansible_collections.binabik.brain.plugins.module_utils._state.identities import CredentialRecord, IdentityRecords
from ansible_collections.binabik.brain.plugins.module_utils._state.records import InstanceRecord
from tests.support.backups import brain, bring_back, results, starts, take
from tests.support.waiting import wait_for
from tests.support.web import call

CANARY = "canary-that-must-stay-home"


class Killed(BaseException):
    """Stands for the death of the process: nothing of the restore's own handles it."""


def lessons(host, text=None):
    token = host.env("memory")["MEMORY_TOKEN"]
    return call(host.memory_port, "/lessons", text and {"text": text}, {"Authorization": f"Bearer {token}"}).body


@pytest.fixture(scope="module")
def shared(new_host, robot):
    """Two brains, one held, and a backup from when each had 5 rows. A test leaves both running."""
    with new_host() as host:
        settings = {
            "instances": [brain("main", robot), brain("held", robot, hold=True)],
            "env": {"SKILL_LIBRARY_VISIBLE": "grasp"},
            "secret_env": {"ANTHROPIC_API_KEY": CANARY, "ADMIN_SECRET_KEY": f"{CANARY}-too"},
            "instance_secrets": {"main": {"GROQ_API_KEY": CANARY}},
        }
        assert not host.converge(**settings).failed
        (host.root / "robots/clean.yaml").write_text('servers: [{name: a, header: "Authorization: Bearer ${TOKEN}"}]')
        (host.root / "robots/careless.yaml").write_text("servers: [{name: a, event_secret: hunter2}]")
        with (host.root / "brain.env").open("a") as file:
            file.write(f"# OLD_KEY={CANARY}-once\n")
        for name in ("main", "held"):
            host.write_rows(name, 5)
        yield host, settings, take(host, settings=settings)


@pytest.mark.every_core
def test_a_backup_under_constant_writes_restores_on_a_new_host(new_host, robot):
    with new_host() as old, new_host() as new:
        busy = brain("main", robot, memory="admin", env={"STANDIN_WRITE_EVERY": "0.002"})
        assert not old.converge(instances=[busy]).failed
        old.write_rows("main", 2000, size=2000)
        lessons(old, "the red one is fragile")
        (old.shared / "pricing/pricing.yaml").write_text("models: {mine: 1}\n")
        before, committed = starts(old), old.rows("main")
        options = ("-e", "brain_backup_secrets=true", "-e", "brain_backup_fetch_to=fetched")
        run = old.playbook("backup", "-vvv", *options, instances=[busy])
        assert run.rc == 0, run.output
        assert starts(old) == before
        wait_for(lambda: old.rows("main") > committed, "more writes")
        key, (archive,) = old.env("main")["OPERATOR_KEY"], (old.directory / "fetched").iterdir()
        assert stat.S_IMODE(archive.stat().st_mode) == 0o600

        restored = new.playbook("restore", "-vvv", "-e", f"brain_restore_upload={archive}")
        assert restored.rc == 0, restored.output
        assert key not in run.output + restored.output
        assert committed <= new.stored_rows("main") <= old.rows("main")
        assert not new.converge(instances=[brain("main", robot, memory="admin")]).failed
        assert new.rows("main") >= committed
        assert new.env("main")["OPERATOR_KEY"] == key
        assert "the red one is fragile" in str(lessons(new))
        assert (new.shared / "pricing/pricing.yaml").read_text() == "models: {mine: 1}\n"


def test_status_does_not_take_a_restored_store_for_a_crash(shared):
    host, settings, backup = shared

    def last_stop():
        (row,) = survey(parse_host(host.settings(**settings)), ["main"]).brains
        return row.last_stop, "stop_interrupted" in [finding.code for finding in row.findings]

    bring_back(host, backup.path, settings={**settings, "only": ["main"]})
    assert last_stop() == ("restored", False)
    time.sleep(1)  # The journal counts whole seconds.
    host.container("main").kill()
    host.container("main").wait()
    host.converge(**settings)
    assert last_stop() == ("interrupted", True)


def test_secrets_stay_out_unless_asked_for(shared):
    host, _, backup = shared
    content = backup.path.read_bytes()
    for secret in (CANARY, "hunter2", host.env("main")["OPERATOR_KEY"]):
        assert secret.encode() not in content
    with tarfile.open(backup.path) as archive:
        assert archive.extractfile("settings/brain.env").read() == b"SKILL_LIBRARY_VISIBLE=grasp\n"
        assert "settings/root/robots/clean.yaml" in archive.getnames()
    assert stat.S_IMODE(backup.path.stat().st_mode) == 0o600
    assert all(name in backup.notes[0] for name in ("ANTHROPIC_API_KEY", "secrets/main.env", "robots/careless.yaml"))
    assert list(backup.path.parent.iterdir()) == [backup.path]


def test_check_mode_and_refusals_change_nothing(shared, tmp_path):
    host, settings, backup = shared
    content = backup.path.read_bytes()
    (tmp_path / "cut.tar").write_bytes(content[: len(content) // 2])
    (tmp_path / "altered.tar").write_bytes(content.replace(b"=grasp", b"=grass"))
    before = starts(host), sorted(host.shared.rglob("*"))
    assert "brain/main" in take(host, check=True, settings=settings).parts
    assert results(bring_back(host, backup.path.name, check=True, settings=settings))["brain/main"] == "to restore"
    for archive, options, problem in [
        (tmp_path / "cut.tar", {}, "cut short"),
        (tmp_path / "altered.tar", {}, "damaged or altered"),
        (tmp_path / "absent.tar", {}, "No such file"),
        (backup.path, {"taken_on": "lab2"}, "--limit lab2"),
        (backup.path, {"settings": {"only": ["memory"]}}, "has no data in this backup"),
    ]:
        with pytest.raises(BrainError, match=problem):
            bring_back(host, archive, **options)
    with pytest.raises(BrainError, match="which is being backed up"):
        take(host, directory=str(host.shared / "brain/main/backups"))
    assert (starts(host), sorted(host.shared.rglob("*"))) == before


def test_a_restore_sets_the_present_data_aside_and_spares_a_held_brain(shared):
    host, settings, backup = shared
    rows, ids, before = host.rows("main"), host.ids(), starts(host)
    host.write_rows("main", 3, queued=True)
    (host.root / "robots/clean.yaml").write_text("servers: []")
    done = bring_back(host, backup.path, settings=settings)
    assert results(done) == {
        "brain/main": "restored",
        "brain/held": "kept",
        "pricing": "kept",
        "recoveries": "kept",
        str(host.root / "robots/clean.yaml"): "kept",
    }
    assert (host.rows("main"), host.ids(), starts(host)["held"]) == (5, ids, before["held"])
    assert host.stored_rows(Path(done.parts["brain/main"][1].split()[-1])) == rows + 3
    assert "ADMIN_SECRET_KEY" in done.warnings[0]
    assert not host.converge(**settings).changed


def test_replaced_settings_are_kept_and_secrets_that_the_archive_lacks_stay(shared, new_host):
    _, _, backup = shared
    with new_host() as host:
        host.root.mkdir()
        (host.root / "brain.env").write_text(mine := "OPERATOR_KEY=rotated-since-the-backup\nSKILL_LIBRARY_VISIBLE=x\n")
        assert not bring_back(host, backup.path, replace_settings=True, restore_from=socket.gethostname()).errors
        assert (host.root / "brain.env").read_text() == mine.replace("=x", "=grasp")
        assert [path.read_text() for path in host.shared.glob("state/*/settings.before-restore-*/brain.env")] == [mine]


def test_a_credential_follows_its_brain_to_another_root(new_host):
    with new_host() as old, new_host() as new:
        key = Path("secrets/keys/main/1234.json")
        for directory in (old.shared / "brain/main", old.root / key.parent):
            directory.mkdir(parents=True)
        (old.root / key).write_text("{}")
        (old.root / "secrets/main.env").write_text(f"GOOGLE_APPLICATION_CREDENTIALS={old.root / key}\n")
        with Session(parse_host(old.settings()), Request()) as session:
            session.state.instances["main"] = InstanceRecord(port=old.port_base, settings={"name": "main"})
            records = {"main": CredentialRecord(files={"1234": str(old.root / key)})}
            session.state.features.identities = IdentityRecords("old-host", records)
            session.save()
        bring_back(new, take(old, secrets=True).path)
        assert (new.root / "secrets/main.env").read_text() == f"GOOGLE_APPLICATION_CREDENTIALS={new.root / key}\n"
        assert [stat.S_IMODE((new.root / path).stat().st_mode) for path in ("secrets", key)] == [0o700, 0o600]
        with Session(parse_host(new.settings()), Request(check=True)) as session:
            identities = session.state.features.identities
            assert session.state.instances["main"].port == old.port_base
        assert identities.records == {"main": CredentialRecord(files={"1234": str(new.root / key)})}
        assert identities.owner != "old-host"


def test_a_brain_that_refuses_the_restored_store_gets_its_own_back(shared, new_host, robot):
    host, settings, _ = shared
    with new_host() as newer:
        newer.converge(instances=[brain("main", robot, env={"STANDIN_SCHEMA": "3"})])
        archive = take(newer).path
        rows, before = host.rows("main"), starts(host)
        done = bring_back(host, archive, settings={**settings, "only": ["main"]}, restore_from=socket.gethostname())
    assert results(done) == {"brain/main": "undone"}
    assert "written by a newer build" in done.errors[0]
    assert (host.rows("main"), starts(host)["held"]) == (rows, before["held"])
    assert not host.converge(**settings).changed


@pytest.mark.parametrize("renames", [0, 1, 2])
def test_the_next_run_heals_a_restore_that_died(shared, monkeypatch, renames):
    host, settings, backup = shared
    host.write_rows("main", 1)
    rows, rename, left = host.rows("main"), snapshots.rename, iter(range(renames, -1, -1))

    def die_in_the_end(*paths):
        if renames:
            rename(*paths)
        if next(left) <= 1:
            raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(snapshots, "rename", die_in_the_end)
        bring_back(host, backup.path, settings={**settings, "only": ["main"]})
    assert not host.converge(**settings).failed
    assert host.rows("main") == rows
    assert host.inspect("main")["HostConfig"]["RestartPolicy"]["Name"] == "unless-stopped"
    assert not list(host.shared.glob("brain/*.partial-*"))


def test_a_full_disk_is_refused_before_any_brain_stops(shared, monkeypatch):
    host, settings, backup = shared
    before, usage = starts(host), shutil.disk_usage(host.shared)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=1000))
    with pytest.raises(BrainError, match=r"the restore needs .* MB free"):
        bring_back(host, backup.path, settings=settings)
    assert starts(host) == before


def test_a_spare_host_has_nothing_to_back_up_and_a_wrong_path_is_an_error(host):
    with pytest.raises(BrainError, match="is brain_shared right"):
        back_up(parse_host(host.settings()), Request())
    host.converge()
    assert back_up(parse_host(host.settings()), Request()).path is None
