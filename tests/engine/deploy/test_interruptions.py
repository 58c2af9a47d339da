"""Whenever a run dies, the next one finishes or undoes its work."""

import signal
import threading

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import BrainError
from tests.support.killing import converge_until
from tests.support.reports import actions
from tests.support.sandbox import switched
from tests.support.waiting import wait_for

# With a new image, the first create and start are the helper's.
GOOD_DEPLOY = [
    ("create", 2),
    ("set_restart_policy", 1),
    ("take_snapshot", 1),
    ("start", 2),
    ("remove", 1),
    ("rename", 1),
]
BAD_DEPLOY = [("start", 2), ("remove", 1), ("rewind", 1)]


def assert_whole(host, rows):
    assert host.ids().keys() == {"a"}
    assert host.rows("a") == rows
    assert host.inspect("a")["HostConfig"]["RestartPolicy"]["Name"] == "unless-stopped"
    assert not list(host.shared.glob("state/*/deploys/*")) and not list(host.shared.glob("brain/*.partial-*"))


def test_a_kill_at_any_step_of_a_good_deploy_heals(host, brains):
    host.converge(instances=brains("a"))
    for done, (step, count) in enumerate(GOOD_DEPLOY, 1):
        host.write_rows("a", 1, queued=True)
        settings = {"instances": brains("a"), "image": host.variant(labels={"step": step}), "keep": 2}
        assert converge_until(host.settings(**settings), step, count) == -signal.SIGKILL
        assert not host.converge(**settings).failed
        assert_whole(host, done)
        assert host.inspect("a")["Config"]["Labels"]["step"] == step
    assert len(list(host.shared.glob("brain/a.snapshot-*"))) == 2


def test_a_kill_at_any_step_of_a_bad_deploy_heals(host, brains):
    host.converge(instances=brains("a"))
    ids, bad = host.ids(), host.variant(schema=3, crash_after_store=True)
    for done, (step, count) in enumerate(BAD_DEPLOY, 1):
        host.write_rows("a", 1, queued=True)
        assert converge_until(host.settings(instances=brains("a"), image=bad), step, count) == -signal.SIGKILL
        assert "recover a" in host.converge(check=True, instances=brains("a")).changes
        assert actions(host.converge(instances=brains("a"))) == {}
        assert_whole(host, done)
        assert host.ids() == ids
    assert len(list(host.shared.glob("brain/a.failed-*"))) == len(BAD_DEPLOY)


def test_a_new_brain_that_has_served_since_the_kill_is_not_rewound(host, brains):
    host.converge(instances=brains("a"))
    settings = {"instances": brains("a"), "image": host.variant(schema=3)}
    converge_until(host.settings(**settings), "start", 2)
    # A reboot now must not start the old one on the same store.
    assert host.inspect("a")["HostConfig"]["RestartPolicy"]["Name"] == "no"
    host.wait_ready("a.next")
    host.write_rows("a.next", 7)
    serving = host.ids()["a.next"]
    assert actions(host.converge(check=True, **settings)) == {}
    assert host.converge(**settings).changes == {"recover a": ["an interrupted deploy was finished"]}
    assert_whole(host, 7)
    assert host.ids() == {"a": serving}


@pytest.mark.parametrize(("step", "count"), [("take_snapshot", 1), ("start", 2)])
def test_an_old_brain_that_someone_started_since_the_kill_is_not_rewound(host, brains, step, count):
    host.converge(instances=brains("a"))
    converge_until(host.settings(instances=brains("a"), image=host.variant()), step, count)
    host.container("a.next").stop()
    host.container("a").start()
    host.wait_ready("a")
    host.write_rows("a", 7)
    started = host.inspect("a")["State"]["StartedAt"]
    assert not host.converge(instances=brains("a")).failed
    assert_whole(host, 7)
    assert host.inspect("a")["State"]["StartedAt"] == started and host.stored_rows("a") == 7


def test_a_tag_that_moves_during_a_run_is_not_followed(host, brains):
    one, tag = brains("a", memory="admin"), host.variant()
    host.converge(instances=one, image=tag)
    planned = host.inspect("a")["Image"]

    def move_tag(name, message):
        if message == "stopping" and name == "memory":
            host.variant(tag=tag, schema=3)

    host.converge(instances=one, image=tag, stop_timeout=40, request={"progress": move_tag})
    assert (host.inspect("a")["Config"]["StopTimeout"], host.inspect("a")["Image"]) == (40, planned)


def test_recovery_waits_out_a_stop_that_the_engine_is_still_making(host, brains):
    slow = brains("a", env=switched(drain=3))
    host.converge(instances=slow)
    host.write_rows("a", 4, queued=True)
    converge_until(host.settings(instances=slow, env={"X": "1"}), "set_restart_policy")
    stopping = threading.Thread(target=host.container("a").stop)
    stopping.start()
    assert not host.converge(instances=slow).failed
    stopping.join()
    assert_whole(host, 4)


@pytest.mark.parametrize(("number", "status", "changed"), [(signal.SIGHUP, 0, "ab"), (signal.SIGINT, 1, "a")])
def test_a_signal_never_leaves_a_brain_down(host, brains, number, status, changed):
    host.converge(instances=brains("a", "b"))
    assert converge_until(host.settings(instances=brains("a", "b", profile="x")), "stop", 1, number) == status
    assert host.ids().keys() == {"a", "b"}
    assert "".join(name for name in "ab" if host.env(name)["ROBOT_PROFILE"]) == changed
    host.wait_ready("a")


def test_the_lock_names_its_holder(host, brains):
    refusals = []

    def try_meanwhile(name, message):
        if message == "starting":
            with pytest.raises(BrainError) as refusal:
                host.converge(instances=brains("b"), lock_timeout=0)
            refusals.append(str(refusal.value))

    host.converge(instances=brains("a"), request={"who": "ops@desk", "progress": try_meanwhile})
    assert "locked by ops@desk (site, since" in wait_for(lambda: refusals, "the second run")[0]
    assert host.ids().keys() == {"a"}
