"""What the commands do about missions, holds and another run's interrupted deploy."""

from tests.support.brainctl import brainctl
from tests.support.killing import converge_until


def brains(robot, *names):
    return [{"name": name, "robot": robot, "robot_id": name, "memory": "none"} for name in names]


def test_a_busy_or_held_brain_is_listed_and_left_running(host, robot):
    host.converge(instances=brains(robot, "a", "b"))
    host.start_mission("a")
    host.finish_mission("a")
    host.start_mission("a")
    brainctl(host, "hold", "b", "--for", "2h", "--reason", "a customer's demo").ok()
    rows = brainctl(host, "ls", "--json").ok().json["instances"]
    assert (rows["a"]["activity"], rows["a"]["held"]) == ("busy", "")
    assert rows["b"]["activity"] != "busy" and rows["b"]["held"].endswith("a customer's demo")
    listing = brainctl(host, "ls").ok().out
    assert f"busy since {rows['a']['busy_since']}" in listing and "b is held by" in listing

    before = host.ids()
    for command in ("restart", "down"):
        assert brainctl(host, command, "a", "--wait-idle", 0).rc == 1
    assert host.ids() == before
    brainctl(host, "restart", "a", "--interrupt").ok()
    assert host.ids()["a"] != before["a"]
    assert "mission" in brainctl(host, "history", "a").ok().out


def test_only_a_valid_command_that_changes_containers_recovers(host, robot):
    settings = {"instances": brains(robot, "a", "b")}
    host.converge(**settings)
    settings["instances"][0]["profile"] = "newer"
    converge_until(host.settings(**settings), "start")
    interrupted = host.ids()
    assert "a.next" in interrupted
    assert brainctl(host, "restart", "aa").rc == 2
    assert brainctl(host, "restart", "b", "--wait-idle", "soon").rc == 2
    brainctl(host, "backup").ok()
    assert host.ids() == interrupted

    assert "recover a" in brainctl(host, "restart", "a").ok().out
    assert host.env("a")["ROBOT_PROFILE"] == "newer"
