"""Status tells each kind of trouble from the others, on a real engine."""

import getpass
import json
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import BrainError
from ansible_collections.binabik.brain.plugins.module_utils._operations.status import log_parser
from ansible_collections.binabik.brain.plugins.module_utils._operations.status.survey import survey
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host
from ansible_collections.binabik.brain.plugins.module_utils._state.documents import dump
from ansible_collections.binabik.brain.plugins.module_utils._state.records import InstanceRecord
from ansible_collections.binabik.brain.plugins.module_utils._state.swaps import SwapRecord
from tests.equipment.standins.tailscale import FakeTailscale, Node
from tests.support.playbooks import ansible_environment, playbook_command, write_inventory
from tests.support.sandbox import switched
from tests.support.waiting import wait_for

COMMIT = "0123abcd" * 5
SECRETS = {
    "ANTHROPIC_API_KEY": "canary-anthropic-key",
    "GROQ_API_KEY": "canary-groq-key",
    "OPERATOR_KEY": "canary-operator-key",
    "MEMORY_TOKEN": "canary-admin-token",
}
# Each brain's verdict, and the codes of its findings.
EXPECTED = {
    "healthy": ("alive", []),
    "loop": ("broken", ["crash_loop"]),
    "stopped": ("broken", ["stopped"]),
    "off": ("degraded", ["robot_off"]),
    "loopback": ("degraded", ["robot_not_listening"]),
    "vanished": ("degraded", ["robot_vanished"]),
    "moved": ("degraded", ["robot_address_changed"]),
    "token": ("degraded", ["memory_token_rejected"]),
    "refused": ("degraded", ["identity_refused"]),
    "unmoved": ("degraded", ["keys_from_environment"]),
    "usage": ("degraded", ["usage_rejected"]),
    "killed": ("degraded", ["stop_timeout_short", "stop_interrupted"]),
    "empty": ("degraded", ["no_servers"]),
    "new": ("broken", ["missing"]),
}


def status_of(host, settings, only=(), timeout=60):
    return survey(parse_host(host.settings(**settings)), only, timeout, from_inventory=True)


@pytest.fixture(scope="module")
def ward(new_host, robot):
    """One host with a brain for each kind of trouble."""
    with (
        new_host() as host,
        tempfile.TemporaryDirectory() as directory,
        FakeTailscale(Path(directory, "socket"), Node(operator=getpass.getuser())) as tailscale,
    ):
        frozen, frozen_address = host.start_robot()
        frozen.pause()
        leaving, leaving_address = host.start_robot(drain=3600)
        deaf_address = host.start_robot(bind="127.0.0.1")[1]
        tailscale.node.peers = {"rap-1": robot, "off": frozen_address, "moved": robot}
        tailscale.node.peers.update(vanished=leaving_address, loopback=deaf_address)
        store = {"BINABIK_SECRETS_BACKEND": "infisical"}
        particulars = {
            "healthy": {"primary": True, "image": host.variant(labels={"binabik.src.robot-mcp-kit": COMMIT})},
            # Its first attempt would otherwise wait on the paused robot.
            "off": {"env": switched(never_attach=True), "memory": "none"},
            "token": {"memory": "scoped", "robot_id": "token", "hold": True},
            "refused": {"env": {**store, **switched(store="ok")}},
            "unmoved": {"env": {**store, **switched(store="ok")}},
            "killed": {"env": switched(grace=10)},
            "empty": {"manifest": "empty", "memory": "none"},
        }
        instances = [
            {"name": name, "robot": name if name in tailscale.node.peers else "rap-1", **particulars.get(name, {})}
            for name in EXPECTED
        ]
        settings = {
            "tailscale_socket": tailscale.path,
            "manifests": {"empty": {"servers": []}},
            "secret_env": {**SECRETS, "MEMORY_ROBOT_TOKENS": "token:canary-old-robot-token"},
            "instances": [each for each in instances if each["name"] != "new"],
            "allow_cutoff": True,
        }
        assert not host.converge(**settings).errors
        settings["secret_env"]["MEMORY_ROBOT_TOKENS"] = "token:canary-new-robot-token"
        assert not host.converge(**settings, only=["memory"]).errors

        host.restart_with("loop", print_env=True, crash_at_start=True)
        host.restart_with("refused", store="refused")
        host.container("stopped").stop(timeout=60)
        host.container("killed").kill()
        host.container("killed").wait()
        host.container("killed").start()
        # It closes its ports and keeps its address, which another container would otherwise get.
        leaving.kill("TERM")
        tailscale.node.peers["moved"] = deaf_address
        host.api("usage", "/api/agent/usage", {"robot_id": "rap-9"})
        host.wait_ready("refused")
        host.wait_ready("killed")
        wait_for(lambda: host.inspect("loop")["RestartCount"] >= 3)

        settings["instances"] = instances
        ids, files = host.ids(), files_of(host)
        status = status_of(host, settings, timeout=5)
        assert (host.ids(), files_of(host)) == (ids, files)
        rows = {row.name: row for row in status.containers}
        yield SimpleNamespace(host=host, settings=settings, tailscale=tailscale, status=status, rows=rows)


def files_of(host):
    paths = [*host.root.rglob("*"), *(host.shared / "state").rglob("*")]
    return {path: path.stat().st_mtime_ns for path in paths}


def test_each_kind_of_trouble_gets_its_own_finding(ward):
    seen = {row.name: (row.verdict, [finding.code for finding in row.findings]) for row in ward.status.containers}
    assert seen == {**EXPECTED, "memory": ("alive", [])}
    assert ward.host.api("vanished", "/api/readyz")["mcp_servers"]["grasp"] is True
    assert ward.host.api("token", "/api/readyz")["mcp_servers"]["memory"] is True


def test_a_row_says_what_was_measured(ward):
    row = ward.rows["healthy"]
    assert (row.container, row.ready, row.robot) == ("running", "ready, 3/3 attached", "answers")
    assert (row.memory, row.last_stop, row.stale) == ("accepted", "clean", [])
    assert row.url == "https://host.example.ts.net/"
    assert row.commits == {"robot-mcp-kit": COMMIT}
    assert row.credentials.startswith("3/7 credentials (0 from store, 3 from environment) | absent (optional) OPENAI")
    assert ward.rows["token"].stale == ["memory token changed"]
    assert ward.rows["moved"].stale == ["the address of moved changed"]
    assert ward.rows["stopped"].robot == "answers"


def test_a_loop_shows_its_last_lines_and_no_secret(ward):
    text = "\n".join(ward.status.lines())
    assert "Last log lines of loop:" in text
    assert "canary-anthropic-key" in ward.host.logs("loop")
    assert "canary" not in text + json.dumps(ward.status.document())


def test_every_line_of_a_log_excerpt_is_scrubbed(ward, monkeypatch):
    monkeypatch.setattr(f"{survey.__module__}._LOG_LINES", 200)
    log = status_of(ward.host, ward.settings, ["loop"]).brains[0].log
    assert "No module named 'robot_mcp_kit'" in "".join(log)
    assert "env MEMORY_AUTH_TOKEN=[redacted]" in log
    assert "canary" not in "".join(log)


def test_boot_lines_are_found_behind_a_long_log(ward, monkeypatch):
    monkeypatch.setattr(log_parser, "RECENT_LINES", 1)
    (row,) = status_of(ward.host, ward.settings, ["killed"]).brains
    assert (row.credentials, row.last_stop) == (ward.rows["killed"].credentials, "interrupted")


def test_a_brain_outside_the_inventory_is_probed_all_the_same(ward):
    (row,) = status_of(ward.host, {**ward.settings, "instances": []}, ["moved"]).brains
    assert (row.stale, [finding.code for finding in row.findings]) == (None, ["robot_address_changed"])


def test_a_wiped_serve_entry_is_found(ward, monkeypatch):
    monkeypatch.setattr(ward.tailscale.node, "config", {})
    (row,) = status_of(ward.host, ward.settings, ["healthy"]).brains
    assert [finding.code for finding in row.findings] == ["https_missing"]
    assert row.url == f"http://127.0.0.1:{ward.host.port('healthy')}/"


def test_a_deploy_that_has_not_finished_is_found_and_left_alone(ward):
    swap_record = SwapRecord(
        "healthy", "starting", "new", None, "", "", "/store", "stamp", InstanceRecord(), "image changed"
    )
    path = ward.host.shared / "state" / ward.host.prefix / "deploys/healthy.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text(dump(swap_record))
    try:
        rows = status_of(ward.host, ward.settings, ["healthy", "memory"]).containers
        assert path.read_text() == dump(swap_record)
    finally:
        path.unlink()
    seen = [(row.name, row.verdict, [finding.code for finding in row.findings]) for row in rows]
    assert seen == [("healthy", "degraded", ["deploy_unfinished"]), ("memory", "alive", [])]


def test_an_unknown_name_is_refused(ward):
    with pytest.raises(BrainError, match="helthy: this host has no such brain; did you mean healthy"):
        status_of(ward.host, ward.settings, ["helthy"])


@pytest.mark.every_core
def test_the_playbook_prints_a_table_and_saves_json_even_when_it_fails(ward, tmp_path):
    settings = {**ward.settings, "status_directory": tmp_path, "status_fail_on": "broken", "only": ["healthy", "loop"]}
    run = ward.host.playbook("status", "-vvv", "-e", "brain_status_timeout=60", **settings)
    assert run.rc == 2, run.output
    assert ["healthy", "alive", "running"] in [line.split()[:3] for line in run.output.splitlines()]
    assert "loop is broken" in run.output
    assert "canary" not in run.output
    saved = json.loads((tmp_path / "sandbox.json").read_text())
    assert {name: brain["verdict"] for name, brain in saved["brains"].items()} == {"healthy": "alive", "loop": "broken"}


def test_the_playbook_prints_json_and_succeeds_by_default(ward):
    run = ward.host.playbook("status", "--check", "-e", "brain_status_format=json brain_only=stopped", **ward.settings)
    assert run.rc == 0, run.output
    printed, _ = json.JSONDecoder().raw_decode(run.output.partition("\nsandbox:\n")[2].lstrip())
    assert printed["brains"]["stopped"]["findings"][0]["code"] == "stopped"
    assert "changed=0" in run.output


def test_missions_holds_and_standing_notes_are_shown(ward):
    ward.host.start_mission("healthy")
    try:
        status = status_of(ward.host, ward.settings, ["healthy", "token"])
    finally:
        ward.host.finish_mission("healthy")
    healthy, token = status.brains
    assert (healthy.mission, token.mission, healthy.last_deploy) == ("busy", "idle", "created")
    assert healthy.callback == "https://host.example.ts.net/api/agent"
    text = "\n".join(status.lines())
    assert f"healthy: busy with a mission since {healthy.busy_since[:4] or 'a time'}" in text
    assert "token: held by its settings" in text
    assert healthy.callback in text


def test_the_fleet_is_piped_as_json_with_the_host_that_did_not_answer(ward, tmp_path):
    variables = ward.host.variables(**ward.settings, only=["stopped"], status_directory=tmp_path)
    inventory = write_inventory(ward.host.directory, variables)
    dead = {
        "ansible_host": "127.0.0.1",
        "ansible_port": ward.host.spare_port(),
        "brain_status_directory": str(tmp_path),
    }
    hosts = json.loads(inventory.read_text())
    hosts["brain_hosts"]["hosts"]["dead"] = dead
    inventory.write_text(json.dumps(hosts))
    (tmp_path / "dead.json").write_text('{"verdict": "alive"}')
    environ = {**ansible_environment(ward.host.directory), "ANSIBLE_STDOUT_CALLBACK": "binabik.brain.status_json"}
    command = playbook_command("status", inventory)
    run = subprocess.run(command, env=environ, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    assert run.returncode and "BACKUP AGE" in run.stderr, run.stderr
    fleet = json.loads(run.stdout)
    assert {name: each["verdict"] for name, each in fleet["hosts"].items()} == {
        "dead": "unreachable",
        "sandbox": "broken",
    }
    assert json.loads((tmp_path / "dead.json").read_text())["verdict"] == "unreachable"
