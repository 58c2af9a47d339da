"""`site`, `rotate` and `audit` as a user runs them, with an identity on the Infisical emulator."""

import json

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._files.envfile import EnvFile
from tests.equipment.emulators.infisical.server import InfisicalEmulator
from tests.support.playbooks import write_inventory
from tests.support.relay import relay

PROVIDER_KEY, EVENT_SECRET = "canary-provider-key", "canary-event-secret"


class Lab:
    """Both robots are this machine. The relaunch of `rap-1` copies its env file, and `rap-2` has none."""

    def __init__(self, host, server, robot):
        self.host, self.server, self.outputs = host, server, []
        identity = {"store": "infisical", "url": server.url, "project": "fleet"}
        self.settings = {
            "instances": [
                {"name": "acme", "robot": robot, "robot_id": "rap-1", "memory": "none", "identity": identity},
                {"name": "plain", "robot": robot, "robot_id": "rap-2", "memory": "none"},
            ],
            "store_secrets": [{"key": "GROQ_API_KEY", "robot": "rap-1", "value": PROVIDER_KEY}],
        }
        host.environ["INFISICAL_TOKEN"] = server.token
        host.root.mkdir()
        self.robot_file, self.robots = host.directory / "r1.env", host.directory / "robots.json"
        for path in (host.root / "brain.env", self.robot_file):
            path.write_text(f"RVC_EVENT_SECRET={EVENT_SECRET}\n")
        robot_variables = {
            **json.loads(write_inventory(host.directory, {}).read_text())["brain_hosts"]["hosts"]["sandbox"],
            "robot_env_file": str(self.robot_file),
            "robot_relaunch": f"cat {self.robot_file} >> {self.robot_file}.launched",
        }
        robots = {"rap-1": robot_variables, "rap-2": {**robot_variables, "robot_env_file": f"{self.robot_file}.gone"}}
        self.robots.write_text(json.dumps({"brain_robots": {"hosts": robots}}))

    def run(self, playbook, *args, rc=0):
        # The robots join the inventory after the first site, which would otherwise set them up.
        robots = ("-i", str(self.robots)) if self.outputs else ()
        run = self.host.playbook(playbook, *robots, "-vvv", "--diff", *args, **self.settings)
        assert run.rc == rc, run.output
        self.outputs.append(run.output)
        return run.output

    def report(self):
        return json.loads((self.host.directory / "brain-audit.json").read_text())

    def files(self):
        return {path: path.read_bytes() for top in (self.host.root, self.host.shared / "state") for path in _files(top)}


def _files(directory):
    return (path for path in directory.rglob("*") if path.is_file())


@pytest.fixture
def lab(host, robot):
    with InfisicalEmulator() as server, relay(host.shared, server.url):
        server.add_project("fleet")
        yield Lab(host, server, robot)


def test_site_rotate_and_audit(lab):
    host, server = lab.host, lab.server
    lab.run("site")
    assert "1 from store" in host.logs("acme")

    output = lab.run("rotate", "-e", "brain_rotate=identities,event_secret", rc=2)
    (client_secret,) = server.identity("brain-acme").auth.live
    event_secret = EnvFile.parse((host.root / "brain.env").read_text()).values["RVC_EVENT_SECRET"]
    assert host.env("acme")["INFISICAL_CLIENT_SECRET"] == client_secret.value and "1 from store" in host.logs("acme")
    assert host.env("plain")["RVC_EVENT_SECRET"] == event_secret != EVENT_SECRET
    assert lab.robot_file.with_suffix(".env.launched").read_text() == f"RVC_EVENT_SECRET={event_secret}\n"
    assert "robot rap-1 is done" in output and "robot rap-2 is still to do" in output

    (host.root / "secrets/acme.env").chmod(0o644)
    before = lab.files(), host.ids(), server.writes
    assert "FINDING acme:" in lab.run("audit", rc=2)
    assert (lab.files(), host.ids(), server.writes) == before
    findings = lab.report()["hosts"]["sandbox"]["findings"]
    assert [(one["subject"], one["check"]) for one in findings] == [("", "rotation"), ("acme", "file mode")]

    (host.root / "secrets/acme.env").chmod(0o600)
    lab.run("rotate", "-e", "brain_rotate=robots brain_rotate_robots_done=rap-2")
    assert "allowed   denied      denied  denied" in lab.run("audit")
    assert (lab.report()["findings"], host.ids(), server.failed_logins) == (0, before[1], 0)

    minted = [secret.value for secret in server.identity("brain-acme").auth.secrets]
    on_controller = [*_files(host.directory / ".ansible"), host.directory / "brain-audit.json"]
    for text in (*lab.outputs, *(path.read_text(errors="replace") for path in on_controller)):
        for secret in (*minted, *server.tokens, PROVIDER_KEY, EVENT_SECRET, event_secret):
            assert secret not in text
    assert not any(server.token.encode() in content for content in lab.files().values())
