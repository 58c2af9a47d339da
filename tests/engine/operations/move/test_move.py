"""A brain moves between two hosts with all of its rows, or is put back, and never runs on both."""

import json
import subprocess
import sys
import threading
from contextlib import suppress
from http.client import HTTPException

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._base.clock import unique_stamp
from ansible_collections.binabik.brain.plugins.module_utils._base.errors import BrainError, Refused
from ansible_collections.binabik.brain.plugins.module_utils._docker.engine import Engine
from ansible_collections.binabik.brain.plugins.module_utils._operations.clean import CleanOptions, clean
from ansible_collections.binabik.brain.plugins.module_utils._operations.move.arrival import Arrival
from ansible_collections.binabik.brain.plugins.module_utils._operations.move.departure import Departure
from ansible_collections.binabik.brain.plugins.module_utils._operations.move.survey import Move
from ansible_collections.binabik.brain.plugins.module_utils._plan.request import Request
from ansible_collections.binabik.brain.plugins.module_utils._session.report import Report
from ansible_collections.binabik.brain.plugins.module_utils._session.session import Session
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host
from tests.engine.deploy.test_customers import settings_for
from tests.engine.operations.identity.driving import key_of, run, site
from tests.equipment.emulators.google.fixtures import cloud, identity_settings  # noqa: F401
from tests.support.backups import bring_back, take
from tests.support.playbooks import ansible_environment, playbook_command
from tests.support.relay import relay
from tests.support.sandbox import switched
from tests.support.web import call

KEY = "its-own-operator-key-0123456789"


class Killed(BaseException):
    pass


@pytest.fixture
def brain(robot):
    return {"name": "a", "robot": robot, "robot_id": "rap-1", "memory": "none"}


@pytest.fixture
def other(new_host):
    with new_host() as second:
        yield second


class Steps:
    """One attempt at a move, with the steps that the playbook takes."""

    def __init__(self, old, new, brain, **settings):
        self.move, self.report = Move("a", "old", "new", unique_stamp()), Report()
        self._old, self._new = old.settings(**settings), new.settings(instances=[brain], **settings)
        self.all = [self.send, self.receive, self.stop_and_send, self.receive_and_start]

    def on(self, side, step):
        with Session(parse_host(self._old if side is Departure else self._new), Request(command="move")) as session:
            return step(side(session, self.move))

    def send(self):
        self.brought, self.packed = self.on(Departure, lambda old: (old.send(), old.packed))

    def receive(self):
        self.on(Arrival, lambda new: new.receive(self.brought, self.packed))

    def stop_and_send(self):
        self.on(Departure, lambda old: old.stop_and_send(self.report))

    def receive_and_start(self):
        self.report.absorb(self.on(Arrival, lambda new: new.receive_and_start(self.packed)))

    def close(self):
        arrived = self.on(Arrival, lambda new: new.close(self.report))
        self.on(Departure, lambda old: old.close(self.report, arrived=arrived))
        return arrived

    def take(self, count=4):
        for step in self.all[:count]:
            step()
        return self


def test_site_refuses_a_second_copy_and_the_playbook_moves_a_brain_under_writes(host, other, brain):
    brain = {**brain, "memory": "admin"}
    host.converge(instances=[brain])
    (host.root / "secrets/a.env").write_text(f"# typed by hand\nOPERATOR_KEY={KEY}\n")
    host.converge(instances=[brain], only=["a"])
    local = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable}
    hosts = {"old": {**local, **host.variables()}, "new": {**local, **other.variables(instances=[brain])}}
    hosts["dead"] = {"ansible_host": "127.0.0.1", "ansible_port": host.spare_port()}
    (inventory := host.directory / "two.json").write_text(json.dumps({"brain_hosts": {"hosts": hosts}}))

    def play(name, *options):
        command, environ = (
            playbook_command(name, inventory, "--limit=new", *options),
            ansible_environment(host.directory),
        )
        done = subprocess.run(
            command, env=environ, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
        )
        return done.returncode, done.stdout + done.stderr

    status, output = play("site")
    assert status and "a: waits to be moved here from old; run move" in output and not other.ids()

    ports, acknowledged, done = (host.port("a"), other.port_base), [], threading.Event()

    def keep_writing():
        while not done.wait(0.05):
            for port in ports:
                with suppress(OSError, HTTPException):
                    acknowledged.append(call(port, "/api/rows", {"count": 1}, {"X-Operator-Key": KEY}).body["rows"])

    (client := threading.Thread(target=keep_writing)).start()
    try:
        status, output = play("move", "-vvv")
    finally:
        done.set()
        client.join()
    assert status == 0 and KEY not in output, output[-5000:]
    assert acknowledged == sorted(set(acknowledged)) and other.rows("a") >= len(acknowledged) > 0
    assert "The lessons of a's robot did not move" in output and not host.ids()
    assert "dead could not be asked whether it still runs a" in output
    assert (other.root / "secrets/a.env").read_text() == f"# typed by hand\nOPERATOR_KEY={KEY}\n"
    assert not (host.root / "secrets/a.env").exists()
    assert [path.name.rsplit("-", 2)[0] for path in host.shared.glob("brain/*")] == ["a.moved"]
    assert not other.converge(instances=[brain]).changed and not host.converge().changed


def test_a_whole_restore_does_not_bring_back_a_brain_that_has_moved_away(host, other, brain):
    host.converge(instances=[brain])
    archive = take(host, secrets=True).path
    assert Steps(host, other, brain).take().close()
    assert "moved to another host" in bring_back(host, archive).parts["brain/a"][1]
    assert not (host.shared / "brain/a").exists()


def test_the_old_host_guards_a_moved_customers_lessons_and_offboard_deletes_what_stayed(host, other):
    settings = settings_for({"a": "acme"})
    (theirs,) = settings.pop("instances")
    host.converge(instances=[theirs], **settings)
    assert Steps(host, other, theirs, **settings).take().close()
    (left,) = host.shared.glob("brain/a.moved-*")
    with pytest.raises(Refused, match="was acme's robot"):
        host.converge(instances=[{**theirs, "name": "b", "customer": "bolt"}], **settings)
    with pytest.raises(Refused, match="does not apply to clean"):
        clean(parse_host(host.settings(only=["b"])), Request(), CleanOptions(clean_all=("moved",)))

    run = host.playbook("offboard", "-ebrain_offboard=acme", "-ebrain_offboard_confirm=acme", **settings)
    assert run.rc == 0 and not left.exists() and not (host.shared / "customers/acme").exists(), run.output
    (receipt,) = host.directory.glob("*offboard*.json")
    assert "the lessons of robot robot-a" in receipt.read_text()


@pytest.mark.long
def test_a_move_that_fails_or_is_cut_short_at_any_step_loses_no_row(host, other, brain, monkeypatch):
    host.converge(instances=[brain])
    ids = host.ids()

    def assert_put_back(steps, rows):
        assert not steps.close() and not steps.close()
        assert (host.ids(), other.ids(), host.rows("a")) == (ids, {}, rows)
        assert host.inspect("a")["HostConfig"]["RestartPolicy"]["Name"] == "unless-stopped"
        assert not [path for path in other.shared.glob("brain/*") if ".failed-" not in path.name]

    host.write_rows("a", 1, queued=True)
    steps = Steps(host, other, brain).take(3)
    for side in (host, other):
        assert "run move again" in side.converge(instances=[brain]).errors[0]
    assert not other.ids() and host.inspect("a")["State"]["Status"] == "exited"
    assert_put_back(steps, 1)
    with pytest.raises(BrainError, match="another run has given this move up"):
        steps.receive_and_start()

    # The new host gives its answer before it has heard of the move.
    steps = Steps(host, other, brain).take(1)
    assert_put_back(steps, 1)
    with pytest.raises(BrainError, match="another run is moving it too"):
        steps.receive()

    steps = Steps(host, other, {**brain, "manifest": "no-such"})
    with pytest.raises(BrainError, match="a was not moved:\n- a: manifest"):
        steps.take()
    assert_put_back(steps, 1)

    steps = Steps(host, other, brain, wait_idle=0).take(2)
    host.start_mission("a")
    with pytest.raises(BrainError, match="a was not moved: it is busy"):
        steps.stop_and_send()
    assert_put_back(steps, 1)

    steps = Steps(host, other, {**brain, "env": switched(crash_after_store=True)}, interrupt=True).take()
    assert steps.report.failed
    assert_put_back(steps, 1)

    def die(*_):
        raise Killed

    steps = Steps(host, other, brain).take(2)
    host.write_rows("a", 5, queued=True)
    steps.stop_and_send()
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Engine, "rename", die)
        steps.receive_and_start()
    other.write_rows("a.next", 100)
    assert steps.on(Arrival, lambda new: new.close(steps.report))
    # A colleague's attempt, refused at its first step, must not change the new host's answer.
    assert not Steps(host, other, brain).close()
    assert steps.close() and steps.close()
    assert (other.rows("a"), host.ids()) == (106, {})


@pytest.mark.long
def test_a_moved_brain_keeps_its_credential_and_the_new_host_owns_its_account(host, other, brain, cloud):  # noqa: F811
    brain = {**brain, "identity": identity_settings(cloud)}
    with relay(host.shared, cloud.rest_url), relay(other.shared, cloud.rest_url):
        site(host, cloud, brain)
        key, operator_key = key_of(host), host.env("a")["OPERATOR_KEY"]
        assert Steps(host, other, brain).take().close()
        assert (key_of(other), other.env("a")["OPERATOR_KEY"]) == (key, operator_key)
        assert not list(host.root.glob("secrets/keys/*"))
        assert not site(other, cloud, brain).changed and cloud.active_keys("brain-a") == [key]
        assert not run(other, cloud, brain, rotate=True).errors
    assert cloud.active_keys("brain-a") == [key_of(other)] != [key]
