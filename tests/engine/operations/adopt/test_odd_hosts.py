"""Whatever an old host has, `site` afterwards neither refuses nor restarts it, and no loss goes unsaid."""

import uuid

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import Refused
from ansible_collections.binabik.brain.plugins.module_utils._deploy.converge import plan_for
from ansible_collections.binabik.brain.plugins.module_utils._operations.adopt.takeover import (
    adopt_in,
    export,
    unadopted,
)
from ansible_collections.binabik.brain.plugins.module_utils._plan.request import Request
from ansible_collections.binabik.brain.plugins.module_utils._session.session import Session
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host
from ansible_collections.binabik.brain.plugins.module_utils._state.records import stored_settings
from tests.support.old_brainctl import OPERATOR_KEY, OldBrainctl

TOKEN = "admin-memory-token-1"


@pytest.fixture
def rap(robot):
    return {"robot": robot, "env": {"ROBOT_ID": "rap-1"}}


def said(adoption, name):
    return "\n".join(finding.problem for finding in adoption.findings if finding.subject == name)


def instance(adoption, name):
    return next((each for each in adoption.settings["instances"] if each["name"] == name), None)


def assert_site_leaves_it(host, old, settings):
    before = old.starts()
    report = host.converge(**settings)
    assert not report.failed
    assert old.starts() == before
    return report


def files_of(host):
    return {path: path.read_bytes() for path in host.root.rglob("*") if path.is_file()}


def test_site_refuses_an_old_container_until_it_is_adopted_and_check_mode_adopts_nothing(host, rap, adopt_host):
    old = OldBrainctl(host)
    old.up("main", "-e", "ONLY_HERE=some-secret", **rap)
    files = files_of(host)
    preview = adopt_host(check=True)
    assert (preview.changed, preview.adopted) == (True, ["main"])
    assert (files_of(host), (host.shared / "state").exists()) == (files, False)
    with pytest.raises(Refused, match="run adopt first"):
        host.converge(**preview.settings)

    (host.root / ".git").mkdir()
    (host.root / ".git/HEAD").touch()
    assert adopt_host().settings == preview.settings
    assert (host.root / "secrets/main.env").read_text() == "ONLY_HERE=some-secret\n"
    assert "/secrets\n" in (host.root / ".git/info/exclude").read_text()
    assert_site_leaves_it(host, old, preview.settings)
    again = adopt_host(**preview.settings)
    assert (again.changed, again.adopted, again.settings) == (False, [], preview.settings)


def test_what_no_setting_can_keep_holds_the_brain_and_is_said_again_at_its_recreate(host, rap, adopt_host):
    old, port = OldBrainctl(host), host.spare_port()
    options = ("-p", f"127.0.0.1:{port}:5678", "--user", "0", "--cap-add", "NET_RAW", "--tmpfs", "/scratch")
    old.up("main", *options, "-e", "PEM=first\nsecond", **rap)
    network = host.client.networks.create(f"{host.prefix}{uuid.uuid4().hex[:6]}", internal=True)
    try:
        network.connect(host.container("main"))
        adoption = adopt_host()
        plan = host.converge(check=True, **adoption.settings, only=["main"])
        assert_site_leaves_it(host, old, adoption.settings)
    finally:
        network.disconnect(host.container("main"))
        network.remove()
    assert instance(adoption, "main")["hold"] is True
    for loss in ("--user", "--cap-add", "--tmpfs", network.name, f"{port}", "PEM"):
        assert loss in said(adoption, "main")
        assert loss in " ".join([*plan.warnings, *plan.actions()])


def test_a_robot_that_does_not_resolve_and_a_dotted_id(host, robot, adopt_host, monkeypatch):
    monkeypatch.setattr(
        "ansible_collections.binabik.brain.plugins.module_utils._session.observe._look_up", lambda _: []
    )
    old = OldBrainctl(host)
    old.up("gone", robot="gone", address=robot)
    # It exits at every start, as any current image does.
    old.up("dotted", robot="rap-1.example.ts.net", address=robot, env={"ROBOT_ID": "rap-1.example.ts.net"})
    adoption = adopt_host()
    assert "robot id rap-1.example.ts.net, so a recreate makes that rap-1" in said(adoption, "dotted")
    assert not host.converge(**adoption.settings, only=["gone", "dotted"]).failed
    assert host.env("dotted")["ROBOT_ID"] == "rap-1"
    assert host.streams("gone") == {"r1-abstraction": True}


def test_a_brain_that_cannot_be_described_is_left_alone_and_secrets_stay_on_the_host(host, robot, adopt_host):
    old = OldBrainctl(host)
    old.up("spaced", robot=robot, env={"ROBOT_ID": "rap-1", "ROBOT_PROFILE": "a\tb"})
    url = f"http://{robot}:9210/sse?token=in-the-url"
    old.up("keyed", robot=robot, env={"ROBOT_ID": "rap-1", "EXTRA_MCP_SERVERS": url})
    adoption = adopt_host()
    assert adoption.settings["instances"] == []
    assert "it is not adopted, and `site` leaves it alone: profile" in said(adoption, "spaced")
    assert "its servers seems to hold a secret" in said(adoption, "keyed")
    assert "in-the-url" not in str(adoption.as_dict())
    assert_site_leaves_it(host, old, adoption.settings)


def test_a_fault_of_the_host_refuses_the_adoption_and_changes_nothing(host, rap, adopt_host):
    old = OldBrainctl(host, 'NOTE="never closed\n')
    old.up("main", **rap)
    with pytest.raises(Refused, match=r"brain\.env line 2"):
        adopt_host()
    old.env_file.unlink()
    with pytest.raises(Refused, match="set brain_root or brain_env_file"):
        adopt_host()
    assert not (host.shared / "state").exists()
    assert not (host.root / "secrets").exists()


def test_memory_keeps_what_only_its_container_had(host, rap, adopt_host):
    old = OldBrainctl(host)
    old.memory("--env-file", old.env_file, MEMORY_TOKEN=TOKEN, EMBEDDING_KEY="embedding-secret", LOG_LEVEL="info")
    old.up("main", token=TOKEN, **rap)
    adoption = adopt_host()
    assert adoption.settings["memory"]["env"] == {"LOG_LEVEL": "info"}
    assert "it has OPERATOR_KEY from brain.env" in said(adoption, "memory")
    assert_site_leaves_it(host, old, adoption.settings)
    assert not host.converge(**adoption.settings, only=["memory"]).failed
    env = host.env("memory")
    assert (env["MEMORY_TOKEN"], env["EMBEDDING_KEY"], env["LOG_LEVEL"]) == (TOKEN, "embedding-secret", "info")
    assert "OPERATOR_KEY" not in env


def test_open_memory_that_only_robots_use_stays(host, adopt_host):
    old = OldBrainctl(host)
    old.memory()
    adoption = adopt_host()
    assert "it has no token" in said(adoption, "memory")
    assert_site_leaves_it(host, old, adoption.settings)


def test_a_brain_whose_memory_is_down_gets_it_back_without_a_restart(host, rap, adopt_host):
    old = OldBrainctl(host)
    old.up("main", token="", **rap)
    report = assert_site_leaves_it(host, old, adopt_host().settings)
    assert report.row("memory").happened == "created"
    assert "MEMORY_TOKEN" not in host.env("memory")


def test_a_key_that_was_rotated_in_the_file_is_not_pinned_to_the_containers_older_one(host, rap, adopt_host):
    old = OldBrainctl(host, f"MEMORY_TOKEN={TOKEN}\nGROQ_API_KEY=leaked\n")
    old.memory(MEMORY_TOKEN=TOKEN)
    old.up("main", token="an-earlier-memory-token", **rap)
    old.env_file.write_text(old.env_file.read_text().replace("leaked", "fresh"))
    adoption = adopt_host()
    assert "GROQ_API_KEY changed" in said(adoption, "main")
    assert "`site` would recreate it at once" in said(adoption, "main")
    assert not (host.root / "secrets/main.env").exists()
    assert_site_leaves_it(host, old, adoption.settings)


def test_an_inventory_that_lists_the_brains_is_the_baseline(host, robot, rap, adopt_host):
    old = OldBrainctl(host)
    old.up("main", "-v", f"{old.write('maps/hall', '').parent}:/maps", **rap)
    inventory = {
        "instances": [{"name": "main", "robot": robot, "robot_id": "rap-1", "memory": "none", "planner": "groq"}],
        "secret_env": {"GROQ_API_KEY": "from-the-vault"},
    }
    adoption = adopt_host(**inventory)
    for change in ("GROQ_API_KEY added", "overrides changed", "mount /maps removed", "ports 0.0.0.0"):
        assert change in said(adoption, "main")
    assert instance(adoption, "main")["mounts"][0]["target"] == "/maps"
    assert assert_site_leaves_it(host, old, inventory).row("main").action == "stale"


def test_a_command_line_adopts_in_passing_and_exports_ours_and_old_alike(host, robot, rap):
    def session(check=False, **settings):
        return Session(parse_host(host.settings(**settings)), Request(check=check, from_inventory=False))

    ours = {"name": "ours", "robot": robot, "robot_id": "rap-2", "memory": "none"}
    old = OldBrainctl(host)
    host.converge(instances=[ours], env={"SKILL_LIBRARY_VISIBLE": "grasp"})
    old.up("main", "-e", "OPERATOR_KEY=its-own-operator-key", **rap)
    with session(check=True) as look:
        exported = export(look)
        assert unadopted(look) == ["main"]
    assert [each["name"] for each in exported.settings["instances"]] == ["main", "ours"]
    assert instance(exported, "ours") == ours
    assert "an inventory wrote SKILL_LIBRARY_VISIBLE" in said(exported, "")

    old.write("brain.env", old.env_file.read_text())
    with session(check=True) as look:
        adopt_in(look)
        look.retarget(parse_host(stored_settings(look.state, ["main"])), look.request)
        assert "OPERATOR_KEY changed" not in plan_for(look).steps[0].causes
    with session(stop_timeout=90) as held:
        assert adopt_in(held).adopted == ["main"]
    with session() as held:
        assert unadopted(held) == []
        held.retarget(parse_host(stored_settings(held.state, ["main", "ours"])), held.request)
        plan = plan_for(held)
    assert {step.name: step.action for step in plan.steps} == {"main": "stale", "ours": "unchanged"}
    desired = next(step.desired.spec for step in plan.steps if step.name == "main")
    assert (desired.env["OPERATOR_KEY"], desired.stop_timeout) == ("its-own-operator-key", 30)
    assert OPERATOR_KEY in old.env_file.read_text()
