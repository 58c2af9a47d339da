"""The run after a fault finishes the interrupted work and clears its temporary files."""

import errno
import signal
import socket

import docker
import pytest

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import BrainError
from ansible_collections.binabik.brain.plugins.module_utils._deploy import retention, snapshots
from ansible_collections.binabik.brain.plugins.module_utils._deploy.gate import Gate
from ansible_collections.binabik.brain.plugins.module_utils._deploy.recovery import recover
from ansible_collections.binabik.brain.plugins.module_utils._docker.engine import Engine
from ansible_collections.binabik.brain.plugins.module_utils._files import temp_files
from ansible_collections.binabik.brain.plugins.module_utils._operations.backup.backup import back_up
from ansible_collections.binabik.brain.plugins.module_utils._operations.backup.restore import restore
from ansible_collections.binabik.brain.plugins.module_utils._plan.request import Request
from ansible_collections.binabik.brain.plugins.module_utils._session.session import Session
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host
from ansible_collections.binabik.brain.plugins.module_utils._state.journal import Journal
from tests.support.killing import converge_until
from tests.support.sandbox import switched


class Killed(BaseException):
    pass


def test_the_run_after_a_kill_clears_its_temporary_files_even_with_nothing_to_do(host, brains):
    settings = {"instances": brains("a")}
    assert converge_until(host.settings(**settings), "save_record") == -signal.SIGKILL
    layout = Session(parse_host(host.settings(**settings)), Request()).layout
    (layout.state / "deploys" / "a.json").unlink()
    files = [host.root / ".brain.env.tmp", layout.secrets / ".a.env.tmp", layout.state / "deploys" / ".a.json.tmp"]
    directories = [temp_files.build_context(layout), layout.state / f"{temp_files.scratch_stem(layout)}x"]
    for path in files:
        path.touch()
    for path in directories:
        path.mkdir(parents=True)
    assert not host.converge(**settings).changed
    assert not [path for path in (*files, *directories, host.shared / "state" / "holder.txt") if path.exists()]


def test_a_snapshot_that_was_half_deleted_is_neither_offered_nor_left(host, brains, monkeypatch):
    host.converge(instances=brains("a"))
    host.converge(instances=brains("a"), image=host.variant(), keep=1)
    settings = {"instances": brains("a"), "image": host.variant(), "keep": 1}

    def die(*_):
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(snapshots, "discard", die)
        host.converge(**settings)
    assert len(list(host.shared.glob("brain/a.snapshot-*"))) == len(list(host.shared.glob("brain/a.partial-*"))) == 1
    (host.shared / "brain" / "a.partial-notes").mkdir()
    assert not host.converge(**settings).changed
    assert [path.name for path in host.shared.glob("brain/a.partial-*")] == ["a.partial-notes"]


def test_a_helper_that_the_engine_ended_is_replaced(host):
    with Session(parse_host(host.settings()), Request()) as session:
        first = session.helpers.container(host.images.brain, host.shared)
        host.client.api.kill(first)
        host.client.api.wait(first)
        assert session.helpers.run(host.images.brain, host.shared, "echo", "again") == "again\n"
    assert not host.ids()


def test_brains_that_a_crashed_engine_left_down_are_started_even_if_a_deploy_fails(host, brains, monkeypatch):
    host.converge(instances=brains("a", "b"))
    listing = docker.APIClient.containers
    ports = {row["Id"]: row["Ports"] for row in host.client.api.containers()}
    host.container("a").stop()

    def with_old_ports(*args, **kwargs):
        return [{**row, "Ports": ports.get(row["Id"])} for row in listing(*args, **kwargs)]

    monkeypatch.setattr(docker.APIClient, "containers", with_old_ports)
    assert host.converge(instances=[*brains("a"), *brains("b", env=switched(crash_at_start=1))]).failed
    assert (host.rows("a"), host.rows("b")) == (0, 0)


def test_the_containers_of_a_build_that_was_cut_short_go_and_no_others(host, brains):
    host.converge(instances=brains("a"))
    note = temp_files.build_note(Session(parse_host(host.settings()), Request()).layout)
    note.touch()
    ours, foreign = (
        host.start(host.images.base, "true", extra_hosts=[retention.build_container_mark(prefix)])
        for prefix in (host.prefix, "other-")
    )
    assert not host.converge(instances=brains("a")).changed
    left = {row["Id"] for row in host.client.api.containers(all=True)}
    assert (ours.id in left, foreign.id in left, note.exists()) == (False, True, False)


def test_a_token_change_that_is_pending_keeps_no_stopped_container_down(host, brains):
    instances = brains("a", "b", memory="admin")
    host.converge(instances=instances)
    ids, env_file = host.ids(), host.root / "brain.env"
    env_file.write_text(env_file.read_text().replace(host.env("memory")["MEMORY_TOKEN"], "n" * 40))
    for name in ("b", "memory"):
        host.container(name).stop()
        assert not host.converge(instances=instances).failed
        assert (host.ids(), host.inspect(name)["State"]["Status"]) == (ids, "running")


def test_a_restore_starts_what_the_engine_stopped_after_its_gate(host, brains, monkeypatch):
    target = parse_host(host.settings(instances=brains("a")))
    host.converge(instances=brains("a"))
    archive, passed = back_up(target, Request()).path, Gate.pass_through
    monkeypatch.setattr(Gate, "pass_through", lambda gate: (passed(gate), host.container("a").stop()))
    assert not restore(target, Request(), str(archive)).errors
    assert host.inspect("a")["State"]["Status"] == "running"


def test_a_disk_that_fills_is_a_message_and_no_traceback(host, brains, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Journal, "add", full)
    with pytest.raises(BrainError, match=r"No space left on device under .*; make room"):
        host.converge(instances=brains("a"))


@pytest.mark.parametrize(("schema", "rows", "aside"), [("2", 1, "before-restore"), ("3", 5, "failed")])
def test_a_restore_that_dies_as_it_starts_a_brain_is_settled(host, new_host, brains, monkeypatch, schema, rows, aside):
    with new_host() as source:
        settings = {"instances": brains("a", env={"STANDIN_SCHEMA": schema})}
        source.converge(**settings)
        source.write_rows("a", 1)
        archive = back_up(parse_host(source.settings(**settings)), Request()).path
        host.converge(instances=brains("a"))
        host.write_rows("a", 5)
        target, start, brain = parse_host(host.settings(instances=brains("a"))), Engine.start, host.ids()["a"]

        def die_for_the_brain(engine, container):
            if container == brain:
                raise Killed
            start(engine, container)

        with monkeypatch.context() as patch, pytest.raises(Killed):
            patch.setattr(Engine, "start", die_for_the_brain)
            restore(target, Request(), str(archive), restore_from=socket.gethostname())
    with Session(target, Request()) as session:
        recover(session)
        assert host.rows("a") == rows
    assert [path.name.rsplit("-", 2)[0] for path in host.shared.glob("brain/a.*")] == [f"a.{aside}"]
    assert host.inspect("a")["HostConfig"]["RestartPolicy"]["Name"] == "unless-stopped"
