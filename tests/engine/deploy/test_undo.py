"""A deploy succeeds or is undone, and no stop loses a write."""

import json
import shutil
import socket
import threading
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import Refused
from tests.equipment.standins.rootfs import Archive
from tests.support.reports import actions, results
from tests.support.sandbox import switched
from tests.support.waiting import wait_for
from tests.support.web import call


def test_an_image_that_bumps_the_schema_and_crashes_is_undone(host, brains):
    three = brains("a", "b", "c")
    host.converge(instances=three)
    host.write_rows("a", 40)
    host.write_rows("a", 2, queued=True)
    ids, started = host.ids(), [host.inspect(name)["State"]["StartedAt"] for name in "bc"]

    report = host.converge(instances=three, image=host.variant(schema=3, crash_after_store=True))
    assert report.failed and results(report) == {"a": "undone", "b": "not begun", "c": "not begun"}
    assert any("schema=2->3" in line for line in report.row("a").log)
    assert host.ids() == ids and [host.inspect(name)["State"]["StartedAt"] for name in "bc"] == started
    assert host.rows("a") == 42
    assert host.inspect("a")["HostConfig"]["RestartPolicy"]["Name"] == "unless-stopped"
    assert host.stored_rows(Path(report.row("a").set_aside)) > 42
    assert not host.converge(instances=three).changed


def test_the_gate_refuses_each_kind_of_useless_brain(host, brains):
    host.converge(instances=brains("a"))
    wait_for(lambda: all(host.streams("a").values()), "the robot")
    ids = host.ids()
    for switches, patience, complaint in [
        ({"crash_after_ready": 0.5}, {"settle_time": 3}, "it exited"),
        ({"never_ready": True}, {"ready_timeout": 3}, "not ready after 3 s"),
        ({"never_attach": True}, {"ready_timeout": 5}, "was attached, still answers"),
    ]:
        report = host.converge(instances=brains("a", env=switched(**switches)), **patience)
        assert complaint in report.errors[0]
        assert host.ids() == ids
        wait_for(lambda: all(host.streams("a").values()), "the old brain")
    refused = {"BINABIK_SECRETS_BACKEND": "google", **switched(store="refused")}
    assert "IDENTITY REFUSED" in host.converge(instances=brains("a", env=refused)).errors[0]


def test_a_robot_that_is_off_fails_no_deploy(host):
    robot, address = host.start_robot()
    instance = {"name": "a", "robot": address, "robot_id": "a", "memory": "none"}
    host.converge(instances=[instance])
    wait_for(lambda: all(host.streams("a").values()), "the robot")
    # Paused, so that its address stays its own.
    robot.pause()
    assert actions(host.converge(instances=[{**instance, "profile": "other"}])) == {"a": "recreate"}


def test_a_failed_first_deploy_keeps_acknowledged_rows_and_no_schema_of_a_crash(host, brains):
    report = host.converge(instances=brains("a"), image=host.variant(schema=9, crash_after_store=True))
    assert results(report) == {"a": "failed"} and not host.ids()

    def write_a_row(_, message):
        if message.startswith("undoing"):
            wait_for(lambda: host.api("a.next", "/api/rows", {"count": 1}), "the new container")

    never_ready = {"instances": brains("a", env=switched(never_ready=True)), "ready_timeout": 1}
    assert results(host.converge(**never_ready, request={"progress": write_a_row})) == {"a": "failed"}
    assert actions(host.converge(instances=brains("a"))) == {"a": "create"}
    assert host.rows("a") == 1


def test_queued_writes_survive_every_stop_path(host, brains):
    settings = {"instances": brains("a"), "env": switched(drain=1)}
    host.converge(**settings)
    for stop, change in enumerate(
        [
            {"instances": brains("a", profile="recreate")},
            {"image": host.variant()},
            {"image": host.variant(crash_at_start=True)},
        ],
        1,
    ):
        host.write_rows("a", 5, queued=True)
        host.converge(**{**settings, **change})
        assert host.rows("a") == 5 * stop
        assert host.api("a", "/api/standin")["interrupted"] == 0
    host.write_rows("a", 5, queued=True)
    host.converge(instances=[{"name": "a", "state": "absent"}])
    assert host.stored_rows("a") == 20


def test_a_killed_brain_is_named_and_its_whole_store_comes_back(host, brains):
    deaf = {"instances": brains("a", env=switched(ignore_sigterm=True)), "stop_timeout": 1}
    host.converge(**deaf)
    host.write_rows("a", 30)
    report = host.converge(**deaf, image=host.variant(schema=3, crash_after_store=True))
    assert report.row("a").killed and "a: had to be killed" in report.warnings[-1]
    # These rows were only in the WAL, and the failed image added rows of its own.
    assert host.rows("a") == 30


def test_a_stop_during_boot_does_not_take_the_whole_timeout(host, brains):
    slow = brains("a", env=switched(boot_delay=600))
    report = host.converge(instances=slow, ready_timeout=1, stop_timeout=3600)
    assert results(report) == {"a": "failed"} and not host.ids()


def test_a_store_never_gets_a_second_writer_or_an_empty_stand_in(host, brains):
    host.converge(instances=brains("a"))
    store = host.shared / "brain" / "a"
    intruder = host.start(host.images.base, "sleep", "600", volumes=[f"{store}:/data"])
    with pytest.raises(Refused, match=f"the running container {intruder.name} mounts"):
        host.converge(instances=brains("a", profile="x"))
    intruder.remove(force=True)

    with pytest.raises(Refused, match="its data is in"):
        host.converge(instances=brains("a"), shared=str(host.directory / "elsewhere"))
    host.container("a").stop()
    store.rename(store.with_name("moved"))
    with pytest.raises(Refused, match="is gone"):
        host.converge(instances=brains("a"))
    assert not store.exists()


def test_a_full_disk_is_found_before_anything_stops(host, brains, monkeypatch):
    host.converge(instances=brains("a"))
    before = host.inspect("a")["State"]
    usage = shutil.disk_usage(host.shared)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=2**20))
    assert "a snapshot needs" in host.converge(instances=brains("a"), image=host.variant()).errors[0]
    assert host.inspect("a")["State"] == before and host.ids().keys() == {"a"}


def test_a_held_brain_keeps_its_manifest_across_a_restart(host, brains):
    def manifest(name):
        return {"arm": {"servers": [{"name": name, "url": "http://${ROBOT_HOST}:9220/sse"}]}}

    held = brains("a", manifest="arm", hold=True)
    host.converge(instances=held, manifests=manifest("first"))
    host.container("a").stop()
    assert actions(host.converge(instances=held, manifests=manifest("second"))) == {"a": "start"}
    assert host.streams("a").keys() == {"first"}
    host.converge(instances=held, manifests=manifest("second"), only=["a"])
    assert host.streams("a").keys() == {"second"}
    assert len(list((host.shared / "state" / host.prefix / "mounted").iterdir())) == 1


def test_a_port_lost_during_the_swap_is_reported_as_down_and_healed_later(host, brains):
    host.converge(instances=brains("a"))
    port, thieves = host.port("a"), []

    def steal(name, message):
        if message == "starting":
            thieves.append(wait_for(lambda: socket.create_server(("127.0.0.1", port)), "the port"))

    report = host.converge(instances=brains("a", profile="x"), request={"progress": steal})
    assert results(report) == {"a": "down"} and "IT IS DOWN" in report.errors[0]
    thieves[0].close()
    assert host.converge(instances=brains("a")).changes == {"recover a": ["an interrupted deploy was undone"]}
    host.wait_ready("a")


def test_rows_that_a_failing_image_acknowledged_stay_in_use(host, brains):
    host.converge(instances=brains("a"))
    # Enough for the data to be copied ahead of the stop.
    host.write_rows("a", 50, size=2**16)
    port, key, acknowledged, done = host.port("a"), host.env("a")["OPERATOR_KEY"], [], threading.Event()

    def keep_writing():
        while not done.wait(0.02):
            with suppress(OSError, HTTPException):
                acknowledged.append(call(port, "/api/rows", {"count": 1}, {"X-Operator-Key": key}).body["rows"])

    (client := threading.Thread(target=keep_writing)).start()
    try:
        report = host.converge(instances=brains("a"), image=host.variant(never_ready=True), ready_timeout=4)
    finally:
        done.set()
        client.join()
    assert results(report) == {"a": "undone"} and not report.row("a").set_aside
    assert acknowledged == sorted(set(acknowledged)) and host.rows("a") >= 50 + len(acknowledged)
    (snapshot,) = host.shared.glob("brain/a.before-deploy-*")
    assert f"Every row stays in use. The data from before the deploy is kept in {snapshot}." in report.errors[0]
    assert 50 <= host.stored_rows(snapshot) < acknowledged[-1]


def test_damaged_data_is_rewound_and_an_old_container_that_is_slow_is_still_starting(host, brains):
    host.converge(instances=brains("a"))
    host.write_rows("a", 40)
    host.restart_with("a", boot_delay=3)
    host.wait_ready("a")

    def damage(_, message):
        if message.startswith("undoing"):
            host.as_root("truncate", "--size=5000", str(host.shared / "brain/a/brain.db"))

    stuck = {"image": host.variant(boot_delay=600), "ready_timeout": 1, "request": {"progress": damage}}
    (error,) = host.converge(instances=brains("a"), **stuck).errors
    assert "Its old container is still starting" in error and "DOWN" not in error
    assert "because brain.db fails SQLite's integrity check" in error
    host.wait_ready("a")
    assert host.rows("a") == 40


@pytest.mark.long
def test_data_is_not_rewound_for_an_old_container_that_fails_on_any_data(host, brains):
    host.converge(instances=brains("a"))
    host.write_rows("a", 5)

    def break_both(_, message):
        if message.startswith("undoing"):
            wait_for(lambda: host.api("a.next", "/api/rows"), "the new container")
            host.write_rows("a.next", 100)
            host.container("a").put_archive("/", crash.finish())

    (crash := Archive()).add("/app/switches.json", json.dumps(switched(crash_at_start=True)).encode())
    never_ready = {"image": host.variant(never_ready=True), "ready_timeout": 2, "request": {"progress": break_both}}
    assert results(host.converge(instances=brains("a"), **never_ready)) == {"a": "down"}
    assert host.stored_rows("a") == 105
    assert not host.converge(instances=brains("a"), image=host.variant()).failed
    assert host.rows("a") == 105
