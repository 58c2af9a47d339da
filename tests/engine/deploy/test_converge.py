"""Who is restarted, and who is not."""

import json
import socket

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import Refused
from tests.support.reports import actions, files_of
from tests.support.waiting import wait_for

ARGON2 = "$argon2id$v=19$m=65536,t=3,p=4$c29tZXNhbHQ$RdescudvJCsgt3ub+b+dWRWJTmaaJObG"


def test_changing_one_brain_of_six_leaves_the_rest_and_memory(host, brains):
    six = brains(*"abcdef", memory="admin", stop_timeout="45", limits={"memory": "256m", "cpus": 1.5})
    planned = host.converge(check=True, instances=six)
    assert not host.root.exists() and not host.shared.exists() and not host.ids()

    created = host.converge(instances=six)
    assert actions(created) == actions(planned) == dict.fromkeys(["memory", *"abcdef"], "create")
    assert [row.url for row in created.rows] == [row.url for row in planned.rows]
    wait_for(lambda: all(host.streams("f").values()), "every server")
    assert host.streams("f").keys() == {"r1-abstraction", "grasp", "memory"}
    assert host.inspect("a")["Config"]["StopTimeout"] == 45
    assert host.inspect("a")["HostConfig"]["LogConfig"]["Config"] == {"max-size": "10m", "max-file": "3"}
    for name in ("a", "memory"):
        (published,) = host.inspect(name)["HostConfig"]["PortBindings"].values()
        assert not {binding["HostIp"] for binding in published} & {"", "0.0.0.0", "::"}

    ids, files = host.ids(), files_of(host)
    assert not host.converge(instances=six).changed
    six[2]["planner_model"] = "another"
    planned = host.converge(check=True, instances=six)
    assert planned.actions() == ["recreate c: overrides added"]
    assert (host.ids(), files_of(host)) == (ids, files)

    assert host.converge(instances=six, request={"who": "ops@desk"}).actions() == planned.actions()
    assert {name for name, id_ in host.ids().items() if id_ != ids[name]} == {"c"}
    last = json.loads((host.shared / "state" / host.prefix / "journal.jsonl").read_text().splitlines()[-1])
    assert (last["who"], last["subject"], last["what"], last["why"]) == (
        "ops@desk",
        "c",
        "recreated",
        "overrides added",
    )


def test_changes_from_elsewhere_restart_nobody_until_named(host, brains):
    two, tag = brains("a", "b"), host.variant()
    host.converge(instances=two, image=tag)
    ids = host.ids()
    with (host.root / "brain.env").open("a") as file:
        file.write("# mine\nBY_HAND=1\n")
    host.variant(tag=tag, labels={"build": "2"})

    report = host.converge(instances=two, image=tag)
    assert actions(report) == {"a": "stale", "b": "stale"} and not report.changed
    assert report.row("a").causes == [f"image {tag} changed", "BY_HAND added", "(not named)"]
    assert host.ids() == ids

    assert actions(host.converge(instances=two, image=tag, only="a")) == {"a": "recreate", "b": "stale"}
    assert host.env("a")["BY_HAND"] == "1"
    assert actions(host.converge(instances=two, image=tag)) == {"b": "stale"}
    assert host.ids()["b"] == ids["b"]


def test_a_held_brain_waits_and_a_removed_key_counts(host, brains):
    two = [*brains("held", hold=True), *brains("free")]
    host.converge(instances=two, env={"GONE": "x"})
    report = host.converge(instances=two)
    assert actions(report) == {"held": "stale", "free": "recreate"}
    assert report.row("free").causes == ["GONE removed"]
    assert "GONE" not in host.env("free") and "GONE" not in (host.root / "brain.env").read_text()

    two[0]["hold"] = False
    assert actions(host.converge(instances=two)) == {"held": "recreate"}


def test_stopped_unlisted_and_absent_brains(host, brains):
    a, b = brains("a", "b")
    host.converge(instances=[a, b])
    ids, port = host.ids(), host.port("a")
    host.write_rows("a", 3)
    host.container("a").stop()
    host.container("b").update(restart_policy={"Name": "no"})
    assert actions(host.converge(instances=[a, b])) == {"a": "start", "b": "repair"}
    assert actions(host.converge(instances=[a])) == {"b": "unlisted"}
    assert host.ids() == ids and host.inspect("b")["HostConfig"]["RestartPolicy"]["Name"] == "unless-stopped"

    assert actions(host.converge(instances=[{"name": "a", "state": "absent"}, b])) == {"a": "remove"}
    assert actions(host.converge(instances=[*brains("new"), b, a])) == {"new": "create", "a": "create"}
    assert (host.port("a"), host.rows("a")) == (port, 3)


def test_values_arrive_byte_for_byte_from_a_file_as_people_save_it(host, brains):
    declared = {"ADMIN_PASSWORD_HASH": ARGON2, "ODD": ' it\'s "a" #1 = \\n ${HOME} {{ 7*7 }} é ', "EMPTY": ""}
    host.root.mkdir()
    typed = '\ufeff# keep me\r\nexport QUOTED = "a \'b\' #c=d"\r\nPEM="one\r\ntwo"\r\nROBOT_ID=wrong\r\n'
    (host.root / "brain.env").write_bytes(typed.encode())
    report = host.converge(instances=brains("a"), secret_env=declared, env={"FLAG": False})
    expected = {**declared, "QUOTED": "a 'b' #c=d", "PEM": "one\ntwo", "FLAG": "false", "ROBOT_ID": "a"}
    assert host.env("a").items() >= expected.items()
    assert "ROBOT_ID in" in report.warnings[0]
    assert (host.root / "brain.env").read_text().startswith("# keep me\nexport QUOTED = ")
    assert (host.root / "brain.env").stat().st_mode & 0o777 == 0o600
    assert not host.converge(instances=brains("a"), secret_env=declared, env={"FLAG": False}).changed


def test_foreign_containers_and_ports_are_left_alone(host, new_host, brains):
    foreign = host.start(host.images.base, "sleep", "600", name=f"{host.prefix}taken")
    with socket.create_server(("127.0.0.1", host.port_base)), new_host() as other:
        other.prefix = f"{host.prefix}x-"
        other.converge(instances=brains("a"))
        with pytest.raises(Refused) as refusal:
            host.converge(instances=[*brains("taken"), *brains("b", port=host.port_base)])
        assert [(fault.subject, fault.key) for fault in refusal.value.faults] == [("b", "port"), ("taken", "name")]
        assert not host.shared.exists() and not host.root.exists()

        gone = [{"name": name, "state": "absent"} for name in ("taken", "x-a")]
        report = host.converge(instances=[*brains("b"), *gone])
        assert actions(report) == {"b": "create", "taken": "absent", "x-a": "absent"}
        assert host.port("b") == host.port_base + 1
        assert other.inspect("a")["State"]["Running"]
    foreign.reload()
    assert foreign.status == "running"


def test_an_address_that_the_host_lacks_is_refused_before_any_stop(host, brains, robot):
    with pytest.raises(Refused, match="is not an address of this host"):
        host.converge(instances=brains("a", bind=robot))


def test_an_older_hosts_folders_move_under_the_data_directory(host, brains):
    old = [host.shared / kind / name for kind in ("metrics", "missions") for name in "ab"]
    for directory in (*old, host.shared / "brain" / "b" / "missions"):
        directory.mkdir(parents=True)
        (directory / "kept").write_text(str(directory))
    report = host.converge(instances=brains("a", "b"))
    assert (host.shared / "brain/a/metrics/kept").read_text() == str(old[0])
    assert [directory.exists() for directory in old] == [False, True, False, True]
    assert "b: its old metrics and missions were not moved" in report.warnings[0]


def test_a_command_stores_no_host_settings_where_an_inventory_left_them_at_their_defaults(host, brains):
    host.converge(instances=brains("a"))
    path = host.shared / "state" / host.prefix / "state.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), "settings": {}}))
    host.converge(request={"from_inventory": False}, instances=brains("a"), parallel=3)
    assert json.loads(path.read_text())["settings"] == {}


def test_a_run_that_changes_only_stored_settings_asks_first_and_shows_standing_notes_once(host, brains):
    first = host.converge(instances=brains("a"))
    assert any("built-in r1 manifest" in note for note in first.notes)

    def refuse():
        raise Refused([])

    again = host.converge(instances=brains("a"), request={"before_changes": refuse})
    assert not any("built-in r1 manifest" in note for note in again.notes)
    files = files_of(host)
    with pytest.raises(Refused):
        host.converge(instances=brains("a", hold=True), request={"before_changes": refuse})
    assert files_of(host) == files
