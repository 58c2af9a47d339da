"""What an operator sees of a playbook and what it leaves behind, with Ansible's stock configuration."""

import base64
import json
import re
import subprocess
import sys
from contextlib import ExitStack, suppress

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._plan.request import Request
from ansible_collections.binabik.brain.plugins.module_utils._session.session import Session
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host
from tests.support.forge import commit, git
from tests.support.playbooks import ansible_environment, playbook_command, run_with_inventory, write_inventory

CANARY = "canary-0123456789-secret"


def start(host, playbook, **settings):
    command = playbook_command(playbook, write_inventory(host.directory, host.variables(**settings)))
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(command, env=ansible_environment(host.directory), text=True, **streams)


def one_brain(robot, name="a"):
    return [{"name": name, "robot": robot, "robot_id": name, "memory": "none"}]


@pytest.mark.every_core
def test_a_run_says_what_it_waits_for_while_it_waits(host):
    with ExitStack() as lock:
        holder = Session(parse_host(host.settings()), Request(who="a colleague"))
        lock.enter_context(holder).begin_changes()
        with start(host, "site") as run:
            waits = []
            for line in run.stdout:
                if line.startswith("sandbox: waiting for the host lock, held by a colleague"):
                    waits.append(line)
                if len(waits) == 2:
                    lock.close()
    assert run.returncode == 0 and re.search(r" \(\d+ s\)$", waits[1])


@pytest.mark.every_core
def test_a_run_ends_although_its_reader_has_gone(host):
    with start(host, "status") as run:
        run.stdout.readline()
        run.stdout.close()
        try:
            run.wait(120)
        finally:
            run.kill()
    assert run.returncode >= 0


def decoded(text):
    """The text, and all that can be had from it by decoding base64."""
    yield text
    for word in re.findall(r"[A-Za-z0-9+/]{16,20000}={0,2}", text):
        with suppress(ValueError):
            yield from decoded(base64.b64decode(word).decode())


@pytest.mark.every_core
@pytest.mark.parametrize("pipelining", [{}, {"ansible_pipelining": False}])
def test_no_secret_is_in_a_temporary_file(host, pipelining):
    """The interpreter copies Ansible's directories, at the moment when they hold most."""
    (python := host.directory / "python").write_text(
        f'#!/bin/sh\ngrep -rhaI "" {host.directory}/.ansible >>{host.directory}/seen\nexec {sys.executable} "$@"\n'
    )
    python.chmod(0o755)
    store = {"url": f"http://127.0.0.1:{host.spare_port()}", "project": "fleet", "universal_auth_client_secret": CANARY}
    tasks = [
        {"binabik.brain.brain_secrets_file": {"name": "a", "secrets": {"KEY": CANARY}}},
        {"binabik.brain.infisical_identity": {**store, "identities": [{"name": "-"}]}, "ignore_errors": True},
    ]
    (play := host.directory / "play.json").write_text(
        json.dumps([{"hosts": "all", "gather_facts": False, "tasks": tasks}])
    )
    variables = {**host.variables(secret_env={"KEY": CANARY}), "ansible_python_interpreter": python, **pipelining}
    run = run_with_inventory(host.directory, play, write_inventory(host.directory, variables))
    assert (host.root / "secrets/a.env").read_text() == f"KEY={CANARY}\n", run.output
    seen = (host.directory / "seen").read_text(errors="replace")
    assert seen.count("ANSIBLE_MODULE_ARGS") >= 2 if pipelining else "ANSIBLE_MODULE_ARGS" not in seen
    assert not any(CANARY in text for text in decoded(seen))


def test_an_older_checkout_cannot_change_the_host(host, robot):
    def checkout(name):
        return host.directory / name / "inventory.json"

    def release(version, **more):
        inventory = write_inventory(
            host.directory, host.variables(instances=one_brain(robot), env={"RELEASE": version}, **more)
        )
        return commit(host.directory / "new", {"inventory.json": inventory.read_text()})

    def site(name, *arguments):
        return run_with_inventory(host.directory, "site", checkout(name), *arguments)

    git(host.directory, "init", "--quiet", "new")
    release("1")
    git(host.directory, "clone", "--quiet", "new", "old")
    deployed = release("2")[:12]
    first = site("new", "--diff")
    assert first.rc == 0 and first.output.count("RELEASE added") == first.output.count("new, robot id a") == 1
    assert json.loads(next(host.shared.rglob("journal.jsonl")).read_text().splitlines()[0])["commit"] == deployed
    for refused in (site("old", "--check"), site("old")):
        assert refused.rc == 2 and re.search(rf"lacks commit {deployed}, which \S+@\S+ .* at 20\d\d-", refused.output)
    assert "RELEASE=2" in (host.root / "brain.env").read_text()
    pending = site("old", "--check", "-e", "brain_allow_older=true brain_fail_on_changes=true")
    assert pending.rc == 2 and "Changes are pending" in pending.output and "RELEASE changed" in pending.output
    assert site("new", "--check", "-e", "brain_fail_on_changes=true").rc == 0
    # This commit changes only the settings that the host stores.
    git(host.directory / "old", "pull", "--quiet")
    release("2", keep=5)
    assert site("new").rc == 0 and "lacks commit" in site("old").output


@pytest.fixture
def fleet(new_host, robot):
    with ExitStack() as stack:
        hosts = {name: stack.enter_context(new_host()) for name in ("first", "second", "third")}
        for each in hosts.values():
            each.converge(instances=one_brain(robot))
        yield hosts


def test_a_new_image_reaches_one_host_at_a_time_and_other_work_reaches_all(fleet, robot):
    first, second, third = fleet.values()

    def run(playbook, image, **own):
        listed = {
            name: each.variables(instances=one_brain(robot), image=image, bake_time=6) for name, each in fleet.items()
        }
        listed["third"].update(brain_image=third.images.brain, brain_manifests={"spare": {"servers": []}})
        listed["first"].update(own)
        return run_with_inventory(first.directory, playbook, write_inventory(first.directory, {}, listed))

    def started():
        return [each.inspect("a")["State"]["StartedAt"] for each in fleet.values()]

    before = started()
    first.write_rows("a", 5)
    crashed = run("site", first.variant(crash_after_ready=3))
    assert crashed.rc == 2 and "FAILED, undone" in crashed.output, crashed.output
    assert [old != new for old, new in zip(before, started(), strict=True)] == [True, False, False]
    assert first.rows("a") == 5 and (third.root / "robots/spare.yaml").exists()

    good, before = first.variant(drain=0), started()
    unreachable = {"ansible_connection": "ssh", "ansible_host": "127.0.0.1", "ansible_port": first.spare_port()}
    for playbook in ("site", "update"):
        stopped = run(playbook, good, **unreachable)
        assert stopped.rc and "The rollout stops before second, since first failed" in stopped.output, stopped.output
    assert started() == before

    assert run("site", good, brain_bake_time=0).rc == 0
    assert first.inspect("a")["Image"] == second.inspect("a")["Image"] != third.inspect("a")["Image"]


@pytest.mark.every_core
def test_site_runs_the_hosts_own_copy_of_the_engine_only_while_that_is_intact(host):
    def modules_run():
        run = host.playbook("site", "-vvv")
        assert run.rc == 0, run.output
        return re.findall(r"Using module file \S+/(\w+)\.py", run.output)

    assert modules_run() == ["brain_installed", "brain_host", "brain_commands"]
    assert modules_run() == ["brain_installed"]
    next(host.shared.rglob("_deploy/swap.py")).unlink()
    assert modules_run() == ["brain_installed", "brain_host"]


@pytest.mark.every_core
def test_the_hosts_own_copy_takes_any_text_and_reports_as_a_packed_module_does(host):
    def run_task(module, **arguments):
        play = {"hosts": "all", "gather_facts": False, "tasks": [{f"binabik.brain.{module}": arguments}]}
        (path := host.directory / "play.json").write_text(json.dumps([play]))
        return host.playbook(path, "-vvv")

    assert host.playbook("site").rc == 0
    (host.directory / "hashlib.py").write_text("raise SystemExit('imported from the current directory')")
    text = 'a """ \\""" \\ ü \\N{x}'
    run = run_task("brain_host", pending_images=[text], report_lacks="yes")
    assert run.rc == 0 and re.findall(r"Using module file \S+/(\w+)\.py", run.output) == ["brain_installed"]
    assert "Unsupported parameters" in run_task("brain_host", report_lack=True).output
