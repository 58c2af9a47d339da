"""Backups to a repository, with the real restic, which reaches it through OpenSSH's real SFTP server."""

import json
import os
import signal
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import BrainError, Refused
from ansible_collections.binabik.brain.plugins.module_utils._operations import timers
from ansible_collections.binabik.brain.plugins.module_utils._operations.backup.repository import located, repository_of
from ansible_collections.binabik.brain.plugins.module_utils._plan.request import Request
from ansible_collections.binabik.brain.plugins.module_utils._session.prerequisites import layout_of
from ansible_collections.binabik.brain.plugins.module_utils._settings.backup import RepositoryOptions
from ansible_collections.binabik.brain.plugins.module_utils._settings.status import MetricsOptions
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host
from ansible_collections.binabik.brain.plugins.module_utils._state.backups import load_records
from tests.support.backups import brain, bring_back
from tests.support.brainctl import brainctl, spawn
from tests.support.waiting import wait_for

PASSWORD = "canary-repository-password"


@pytest.fixture(scope="module")
def site(new_host, robot, tmp_path_factory):
    """A host with one backup, taken as the timer would, when `a` had 5 rows."""
    directory = tmp_path_factory.mktemp("repository")
    # In place of the network: restic runs `ssh`, and this one is the server itself.
    (directory / "ssh").write_text("#!/bin/sh\nexec /usr/lib/openssh/sftp-server\n")
    (directory / "ssh").chmod(0o755)
    env = {"PATH": f"{directory}:{os.environ['PATH']}", "RESTIC_CACHE_DIR": str(directory / "cache")}
    options = RepositoryOptions(f"sftp:localhost:{directory}/data", PASSWORD, env, "", {"last": 1})
    with new_host() as host:
        settings = {"instances": [brain("a", robot, port=host.spare_port(), customer="Acme, Inc.")], "lock_timeout": 0}
        assert not host.converge(**settings).failed
        host.write_rows("a", 5)
        (next(host.shared.glob("customers/*/recoveries")) / "plan").write_text("acme's own recovery")
        target = parse_host(host.settings(**settings))
        assert timers.set_up(target, Request(), options, MetricsOptions(), "lab1", opening=True).changed
        assert not timers.set_up(target, Request(), options, MetricsOptions(), "lab1", opening=False).changed
        first = brainctl(host, "backup", "--scheduled").ok()
        yield SimpleNamespace(
            host=host, settings=settings, options=options, target=target, data=directory / "data", first=first
        )


def repository(site, target=None, label="lab1", **changes):
    return repository_of(target or site.target, Request(), replace(site.options, **changes), label)


def record(site):
    return load_records(layout_of(site.target))["brains"]


def test_the_timers_run_encrypts_and_proves_its_backup(site):
    assert "1 databases of brains are intact" in site.first.out
    assert record(site).to_repository.succeeded and record(site).proof.succeeded
    stored = b"".join(path.read_bytes() for path in site.data.rglob("*") if path.is_file())
    assert site.host.env("a")["OPERATOR_KEY"].encode() not in stored
    assert not [path for path in (site.host.shared / "backups").rglob("*") if path.is_file()]


def test_a_lost_host_comes_back_from_the_repository_and_the_inventory(site, new_host):
    with new_host() as new:
        instance = {key: value for key, value in site.settings["instances"][0].items() if key != "port"}
        target = parse_host(new.settings(instances=[instance]))
        with (
            pytest.raises(Refused, match="can name: lab1"),
            located(target, repository(site, target, "lab2"), "latest"),
        ):
            pass
        port, key = site.host.port("a"), site.host.env("a")["OPERATOR_KEY"]
        site.host.container("a").stop()
        try:
            with located(target, repository(site, target), "latest") as archive:
                assert not bring_back(new, archive, label="lab1").errors
            assert not new.converge(instances=[instance]).failed
            assert (new.rows("a"), new.port("a"), new.env("a")["OPERATOR_KEY"]) == (5, port, key)
            assert [path.read_text() for path in new.shared.glob("customers/*/recoveries/*")] == ["acme's own recovery"]
            assert (
                str(site.host.root) in (new.shared / "state" / new.prefix / "journal.jsonl").read_text().splitlines()[0]
            )
        finally:
            new.clear()
            site.host.container("a").start()
            site.host.wait_ready("a")


def test_each_failure_is_named_and_recorded(site):
    with pytest.raises(BrainError, match="brain_backup_password is wrong"):
        repository(site, backup_password="another").save_brains()
    assert "is wrong" in record(site).to_repository.failure

    away = site.data.rename(site.data.with_name("away"))
    with pytest.raises(BrainError, match="cannot open the backup repository sftp:"):
        repository(site).save_brains()
    assert not site.data.exists()
    away.rename(site.data)

    # This holds an exclusive lock while it waits for its input.
    env = {**os.environ, "RESTIC_PASSWORD": PASSWORD}
    os.mkfifo(pipe := site.data.with_name("pipe"))
    command = ["restic", "-r", site.data, "--no-cache", "key", "passwd", "--new-password-file", pipe]
    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) as holder:
        try:
            wait_for(lambda: any((site.data / "locks").iterdir()))
            with pytest.raises(BrainError, match=f"it is locked exclusively by PID {holder.pid}"):
                repository(site).save_brains()
        finally:
            holder.kill()


def test_a_killed_backup_spoils_nothing_and_the_next_one_clears_up(site):
    host, before = site.host, record(site).to_repository.succeeded
    host.write_rows("a", 2)
    with spawn(host, "backup") as run:
        while "uploading host" not in (line := run.stderr.readline()):
            assert line
        # restic is in a session of its own, and a power cut would end it too.
        children = wait_for(
            lambda: subprocess.run(["pgrep", "-P", str(run.pid)], capture_output=True, check=False).stdout
        )
        for pid in (run.pid, *map(int, children.split())):
            os.kill(pid, signal.SIGKILL)
    assert (record(site).to_repository.succeeded, "killed" in record(site).to_repository.failure) == (before, True)
    brainctl(host, "restore", "latest").ok()
    assert host.rows("a") == 5

    done = repository(site).save_brains()
    assert (done.errors, done.warnings, record(site).to_repository.failure) == ([], [], "")
    listed = brainctl(host, "backups", "--json").ok().json["snapshots"]
    assert {each["time"] for each in listed} == {done.taken}


def test_forgetting_a_customer_deletes_their_data_and_keys(site, tmp_path):
    key = site.host.env("a")["OPERATOR_KEY"]
    assert (
        "delete the backups of brain/a" in brainctl(site.host, "backups", "forget", "--customer", "Acme, Inc.").ok().out
    )
    command = ["restic", "-r", site.data, "--no-cache"]
    env = {**os.environ, "RESTIC_PASSWORD": PASSWORD}
    (left,) = json.loads(
        subprocess.run([*command, "snapshots", "--json"], env=env, capture_output=True, check=True).stdout
    )
    subprocess.run([*command, "restore", left["id"], "--target", tmp_path], env=env, capture_output=True, check=True)
    content = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"OPERATOR_KEY" in content and key.encode() not in content and b"own recovery" not in content
