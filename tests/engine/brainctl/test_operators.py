"""Real processes: several at once, signals, and a terminal."""

import os
import pty
import signal
import subprocess

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._plan.request import Request
from ansible_collections.binabik.brain.plugins.module_utils._session.session import Session
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host
from tests.support.brainctl import brainctl, plain_environment, spawn
from tests.support.playbooks import ansible_environment, playbook_command, write_inventory
from tests.support.waiting import wait_for
from tests.support.web import call


def read_until(stream, text):
    seen = ""
    while text not in seen:
        line = stream.readline()
        assert line, f"it ended without {text!r}:\n{seen}"
        seen += line
    return seen


def brains(robot, *names):
    return [{"name": name, "robot": robot, "robot_id": name, "memory": "none"} for name in names]


def has_open(path):
    """How many other processes have the path open, as one that waits for the lock does."""
    found = subprocess.run(["find", "/proc", "-maxdepth", "3", "-path", "*/fd/*", "-lname", path], capture_output=True)
    return len({line.split(b"/")[2] for line in found.stdout.split()} - {str(os.getpid()).encode()})


@pytest.mark.long
def test_two_operators_and_a_playbook_at_once(host, robot):
    inventory = write_inventory(host.directory, host.variables(instances=brains(robot, "c", "d")))
    with Session(parse_host(host.settings()), Request(who="a colleague", command="backup")) as holder:
        holder.begin_changes()
        site = subprocess.Popen(
            playbook_command("site", inventory),
            env=ansible_environment(host.directory),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
        )
        operators = [spawn(host, "up", name, "--robot", robot, "--no-memory") for name in "ab"]
        for operator in operators:
            read_until(operator.stderr, "waiting for the host lock, held by a colleague (backup")
        assert brainctl(host, "ls").rc == 0
        wait_for(lambda: has_open(host.shared) == 3, "all three to wait")
    outputs = [process.communicate()[0] for process in (site, *operators)]
    assert [process.returncode for process in (site, *operators)] == [0, 0, 0], outputs
    assert "held by a colleague" in outputs[0]
    assert sorted(map(host.port, "abcd")) == [host.port_base + number for number in range(4)]
    # The playbook has installed the command, which finds the host with no variable set.
    installed = [host.shared / "brainctl" / host.prefix / "bin/brainctl", "update", "--dry-run"]
    assert "Affected: a, b, c, d" in subprocess.check_output(installed, env=plain_environment(), text=True)


@pytest.mark.parametrize(("number", "status", "replaced"), [(signal.SIGINT, 130, 1), (signal.SIGHUP, 0, 2)])
def test_ctrl_c_or_a_lost_terminal_leaves_every_brain_serving(host, robot, number, status, replaced):
    host.environ["BRAIN_IMAGE"] = image = host.variant(drain=1)
    host.converge(instances=brains(robot, "a", "b"), image=image)
    for name in "ab":
        host.write_rows(name, 5, queued=True)
    before = host.ids()
    with spawn(host, "restart", "a", "b") as process:
        read_until(process.stderr, "a: stopping")
        if number == signal.SIGHUP:
            process.stderr.close()
        process.send_signal(number)
        assert "recreated" in process.stdout.read()
    assert process.returncode == status
    assert (sorted(host.ids()), len(host.ids().items() - before.items())) == (["a", "b"], replaced)
    assert [host.api(name, "/api/readyz")["status"] for name in "ab"] == ["ready", "ready"]
    assert host.rows("a") == 5


def test_at_a_terminal_update_asks_first_and_logs_follow(host, robot):
    host.environ["BRAIN_IMAGE"] = image = host.variant()
    host.converge(instances=brains(robot, "a"), image=image)
    host.variant(tag=image, labels={"release": "2"})
    before, (keyboard, terminal) = host.ids(), pty.openpty()
    for answer, status in ((b"\n", 1), (b"y\n", 0)):
        assert host.ids() == before
        with spawn(host, "update", stdin=terminal) as process:
            read_until(process.stderr, "Unaffected")
            os.write(keyboard, answer)
            assert "[y/N]" in process.stderr.read()
        assert process.returncode == status
    os.close(keyboard)
    os.close(terminal)
    assert host.ids() != before

    with spawn(host, "logs", "a") as process:
        read_until(process.stdout, "brain_store_ready")
        call(host.port("a"), "/api/agent/usage", {"robot_id": "another"})
        read_until(process.stdout, "reported_usage_rejected")
        process.send_signal(signal.SIGINT)
        assert process.communicate()[1] == ""
    assert process.returncode == 130
