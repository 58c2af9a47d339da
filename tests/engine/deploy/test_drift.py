"""Differences that nobody asked for restart nothing, and the past does not come back. The brains are stand-ins."""

import json
import os
import subprocess
import sys

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import Refused
from ansible_collections.binabik.brain.plugins.module_utils._docker.engine import Engine
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host
from ansible_collections.binabik.brain.plugins.module_utils._state.records import load_state, stored_settings
from tests.engine.deploy.test_customers import assert_kept_apart, leave_marks, settings_for
from tests.support import releases
from tests.support.reports import actions, everything_in

NEWER_SETTINGS = ("firewall", "bake_time", "rehearse", "wait_idle")
RELEASED_SITE = """
import json, sys
from ansible_collections.binabik.brain.plugins.module_utils._host.converge import converge
from ansible_collections.binabik.brain.plugins.module_utils._plan.request import Request
from ansible_collections.binabik.brain.plugins.module_utils._settings.host import parse_host
report = converge(parse_host(json.load(sys.stdin)), Request())
sys.exit(report.errors or None)
"""


def test_what_the_engine_adds_or_drops_is_no_change_and_docker_update_is_stale(host, brains, monkeypatch):
    create = Engine.create

    def as_a_configured_engine_would(engine, name, request):
        """This machine's engine is shared, so its log-opts and a kernel with no limits are put into the request."""
        config = request["HostConfig"]
        logging = (
            {"Type": "json-file", "Config": {**config["LogConfig"]["Config"], "compress": "true"}}
            if "LogConfig" in config
            else {}
        )
        return create(
            engine, name, {**request, "HostConfig": {**config, "LogConfig": logging, "Memory": 0, "PidsLimit": None}}
        )

    monkeypatch.setattr(Engine, "create", as_a_configured_engine_would)
    a, b = *brains("a", limits={"memory": "1g"}), *brains("b")
    host.converge(instances=[a, b])
    report = host.converge(instances=[a, b])
    assert not report.changed and actions(report) == {} and "a: has no memory limit" in report.warnings[0]

    subprocess.run(["docker", "update", "--cpus", "1", host.ids()["b"]], check=True, capture_output=True)
    (host.root / "secrets/a.env").write_text("TYPED=1\n")
    for _ in range(2):
        assert actions(host.converge(instances=[a, b])) == {"a": "stale", "b": "stale"}
    assert actions(host.converge(instances=[a, {**b, "limits": {"cpus": 0.5}}]))["b"] == "recreate"
    assert host.inspect("b")["HostConfig"]["NanoCpus"] == 5 * 10**8


def test_a_renamed_primary_leaves_one_primary_and_a_replaced_key_stays_replaced(host, brains, tailscale):
    on = {"tailscale_socket": str(tailscale.path)}
    before = {"instances": brains("old", primary=True), "secret_env": {"GROQ_API_KEY": "leaked"}, **on}
    host.converge(**before)
    report = host.converge(instances=brains("new", primary=True), secret_env={"GROQ_API_KEY": "fresh"}, **on)
    assert report.row("new").url == "https://host.example.ts.net/" != report.row("old").url
    state = load_state(host.shared / "state" / host.prefix / "state.json")
    stored = parse_host(stored_settings(state, ["old", "new"]))
    assert {each.name: each.primary for each in stored.instances} == {"old": False, "new": True}

    with pytest.raises(Refused, match="GROQ_API_KEY: the inventory has a value that was replaced"):
        host.converge(**before)
    assert "fresh" in (host.root / "brain.env").read_text()
    assert not host.converge(**before, overwrite="GROQ_API_KEY").failed
    assert "leaked" in (host.root / "brain.env").read_text()


def test_an_upgrade_restarts_nobody_and_naming_the_stale_brains_keeps_customers_apart(host, tmp_path):
    owners = {"acme": "acme", "bolt": "bolt", "main": None}
    settings = settings_for(owners)
    settings["secret_env"] = {**settings["secret_env"], "OPERATOR_KEY": "k" * 16, "MEMORY_ROBOT_TOKENS": "other:token"}
    acme, bolt, main = settings["instances"]
    acme.update(profiles_file="prompts/acme.yaml", limits={"cpus": 1})
    bolt.update(models=False)
    main.update(robot_id=None, servers=[f"http://host.docker.internal:{host.memory_port}/sse"])
    (host.root / "prompts").mkdir(parents=True)
    for name in ("acme", "system_prompts.default"):
        (host.root / f"prompts/{name}.yaml").write_text("plain: {}")
    (host.root / "brain.env").write_text("PERCEPTION_URL=http://old\nRVC_OVERRIDES=+a=1\n")
    known_then = {key: value for key, value in host.settings(**settings).items() if key not in NEWER_SETTINGS}
    known_then["env"] = {
        "STANDIN_OVERRIDE_KEYS": "reasoners.chat_llm,reasoners.watchdog_observer,reasoners.watchdog_body"
    }
    settings["env"] = known_then["env"]
    environment = {**os.environ, **releases.environment_for(releases.export_commit(releases.FIRST_RELEASE, tmp_path))}
    subprocess.run(
        [sys.executable, "-c", RELEASED_SITE],
        input=json.dumps(known_then),
        text=True,
        env=environment,
        cwd=tmp_path,
        check=True,
    )
    ids = host.ids()
    assert host.env("acme")["OPERATOR_KEY"] == host.env("bolt")["OPERATOR_KEY"]

    report = host.converge(**settings)
    assert actions(report) == dict.fromkeys(["memory", *owners], "stale") and host.ids() == ids
    assert "acme, bolt: is not kept apart" in everything_in(report)
    assert not host.converge(**settings).changed

    assert set(actions(host.converge(**settings, only=["memory", *owners])).values()) == {"recreate"}
    leave_marks(host, owners)
    assert_kept_apart(host, owners)
    assert actions(host.converge(**settings)) == {}
