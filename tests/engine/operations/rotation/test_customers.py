"""A customer's brain from its first `site` through a leak, as people run the playbooks. The robot is this machine."""

import json

import pytest
from dotenv import dotenv_values

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import BrainError, Refused
from ansible_collections.binabik.brain.plugins.module_utils._operations.audit.host import audit_host
from ansible_collections.binabik.brain.plugins.module_utils._operations.rotation.rotation import rotate
from ansible_collections.binabik.brain.plugins.module_utils._plan.request import Request
from ansible_collections.binabik.brain.plugins.module_utils._secret_backends.infisical.client import Client
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host
from tests.equipment.emulators.infisical.server import InfisicalEmulator
from tests.support.playbooks import write_inventory
from tests.support.relay import relay
from tests.support.web import call

MEMORY_ONLY = {
    "servers": [{"name": "memory", "url": "${MEMORY_URL}", "header": "Authorization: Bearer ${MEMORY_AUTH_TOKEN}"}]
}
REPLACED = ("OPERATOR_KEY", "RVC_USAGE_SECRET", "MEMORY_AUTH_TOKEN", "INFISICAL_CLIENT_SECRET")


def brain(name, **more):
    return {"name": name, "robot": "localhost", "robot_id": f"rap-{name}", **more}


def memory_status(host, token):
    return call(host.memory_port, "/lessons", None, {"Authorization": f"Bearer {token}"}).status


def journal(host):
    return [json.loads(line) for line in (host.shared / "state" / host.prefix / "journal.jsonl").open()]


def test_site_sets_the_robot_up_and_one_command_answers_a_leak(host):
    robot_file, robots = host.directory / "r1.env", host.directory / "robots.json"
    robot_file.write_text("# mine\nMEMORY_TOKEN=from-the-template\n")
    launches = robot_file.with_suffix(".launches")
    variables = json.loads(write_inventory(host.directory, {}).read_text())["brain_hosts"]["hosts"]["sandbox"]
    variables.update(robot_env_file=str(robot_file), robot_relaunch=f"echo >> {launches}")
    robots.write_text(json.dumps({"brain_robots": {"hosts": {"rap-bolt": variables}}}))

    def run(playbook, *arguments, key="canary-first", rc=0):
        identity = {"store": "infisical", "url": server.url, "project": "fleet"}
        done = host.playbook(
            *(playbook, "-i", str(robots), *arguments),
            instances=[brain("acme", customer="acme"), brain("bolt", customer="bolt", identity=identity)],
            manifests={"r1": MEMORY_ONLY},
            secret_env={"RVC_USAGE_SECRET": "the-hosts-usage-secret"},
            store_secrets=[{"key": "GROQ_API_KEY", "robot": "rap-bolt", "value": key}],
        )
        assert done.rc == rc, done.output
        assert not [value for value in ("canary-", *map(host.env("bolt").get, REPLACED)) if value in done.output]
        return done.output

    def assert_robot_matches(relaunches):
        env = host.env("bolt")
        wanted = {"ROBOT_ID": "rap-bolt", "MEMORY_TOKEN": env["MEMORY_AUTH_TOKEN"]}
        assert dotenv_values(robot_file) == {**wanted, "RVC_USAGE_SECRET": env["RVC_USAGE_SECRET"]}
        assert len(launches.read_text()) == relaunches

    with InfisicalEmulator(generation="old") as server, relay(host.shared / "customers/bolt", server.url):
        server.add_project("fleet", predates_upgrade=True)
        host.environ["INFISICAL_TOKEN"] = server.token
        assert "robot rap-acme needs in its env file" in run("site")
        assert_robot_matches(1)

        leaked, before, lines = host.env("bolt"), host.ids(), len(journal(host))
        thief = Client(server.url, {key: leaked[f"INFISICAL_{key.upper()}"] for key in ("client_id", "client_secret")})
        thief.log_in()
        host.start_mission("bolt")
        output = run("rotate", "-e", "brain_rotate=compromised brain_only=bolt", rc=2)
        assert "it could read robot__rap-bolt__GROQ_API_KEY" in output
        assert not [key for key in REPLACED if host.env("bolt")[key] == leaked[key]]
        assert (memory_status(host, leaked["MEMORY_AUTH_TOKEN"]), host.ids()["acme"]) == (401, before["acme"])
        with pytest.raises(BrainError, match="TokenError"):
            thief.call("list projects", "GET", "/api/v1/projects")
        happened = [line["what"] for line in journal(host)[lines:] if line["subject"] == "bolt"]
        assert (happened.count("recreated"), happened.count("mission ended")) == (1, 1)
        assert_robot_matches(2)

        run("rotate", "-e", "brain_rotate=provider_keys brain_rotate_emergency=true", key="canary-second")
        assert journal(host)[-1]["why"] == "replace secret robot__rap-bolt__GROQ_API_KEY"
        assert "was replaced before" in run("site", rc=2)
        assert server.value("fleet", "robot__rap-bolt__GROQ_API_KEY") == "canary-second"


@pytest.mark.long
def test_a_compromised_brain_takes_shared_and_declared_secrets_with_it(host):
    settings = {
        "instances": [brain("main", memory="scoped"), brain("lab", memory="none")],
        "manifests": {"r1": MEMORY_ONLY},
        "secret_env": {"MEMORY_ROBOT_TOKENS": "rap-main:leaked-token", "GROQ_API_KEY": "gsk-leaked"},
    }
    settings["instances"][1]["servers"] = [f"http://127.0.0.1:{host.spare_port()}/sse"]
    assert not host.converge(**settings).failed
    key = host.env("lab")["OPERATOR_KEY"]
    report = rotate(parse_host(host.settings(**settings, only=["main"])), Request(), ["compromised"])
    assert key != host.env("lab")["OPERATOR_KEY"] == host.env("main")["OPERATOR_KEY"]
    assert [memory_status(host, one) for one in ("leaked-token", host.env("main")["MEMORY_AUTH_TOKEN"])] == [401, 200]
    [error] = report.errors
    assert error.startswith("GROQ_API_KEY was in a compromised brain and is still in use, in lab, main")
    assert any(error == one.text for one in audit_host(parse_host(host.settings(**settings)), Request()).findings)
    with pytest.raises(Refused, match="was replaced on"):
        host.converge(**settings)
