"""The first release, taken from git's history, sets up a host. This checkout then takes it over."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from tests.equipment.companions import images as companion_images
from tests.equipment.emulators.google.fixtures import cloud, identity_settings  # noqa: F401
from tests.support.brainctl import brainctl, spawn
from tests.support.old_brainctl import OldBrainctl
from tests.support.parts import missing
from tests.support.playbooks import ansible_environment, playbook_command
from tests.support.relay import relay
from tests.support.releases import FIRST_RELEASE, environment_for, export_commit, known_variables
from tests.support.waiting import wait_for
from tests.support.web import call

GROUPS = ("brain_hosts", "brain_v42_hosts", "agentibrain_hosts")


class Site:
    """One inventory, which either version of the collection can run."""

    def __init__(self, host, release):
        self.host, self.release = host, environment_for(release)
        self.variables = known_variables(release, host.variables())
        # Settings that came later, such as the one that keeps tests out of this machine's firewall.
        self._later = {name: value for name, value in host.variables().items() if name not in self.variables}

    def play(self, name, *arguments, released=False, groups=GROUPS):
        local = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable}
        variables = local | self.variables | ({} if released else self._later)
        inventory = self.host.directory / "inventory.json"
        inventory.write_text(json.dumps({group: {"hosts": {"old": variables}} for group in groups}))
        environ = ansible_environment(self.host.directory) | (self.release if released else {})
        command = playbook_command(name, inventory, *arguments)
        done = subprocess.run(command, cwd=self.host.directory, env=environ, input="", capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def released_brainctl(self, *words):
        process = spawn(self.host, *words, variables=self.released_variables(), stderr=subprocess.STDOUT)
        output = process.communicate()[0]
        assert process.returncode == 0, output

    def released_variables(self, **more):
        return {**self.release, "BRAIN_IMAGE": "", **more}

    def starts(self):
        """Changes when a running container is restarted or replaced, but not when it is renamed."""
        listed = (
            each for each in self.host.client.api.containers() if each["Names"][0][1:].startswith(self.host.prefix)
        )
        return {(each["Id"], self.host.client.api.inspect_container(each)["State"]["StartedAt"]) for each in listed}

    def ask_v42(self, body=None):
        text = (self.host.root / "secrets/brain_v42/clients/laptop.env").read_text()
        bearer = {"Authorization": "Bearer " + re.search(r"BRAIN_V42_TOKEN=['\"]?([^'\"\n]+)", text)[1]}
        return call(self.variables["brain_v42_port"], "/mcp", body, bearer).body["notes"]

    def ask_agentibrain(self, path, body=None):
        bearer = {"Authorization": "Bearer " + (self.host.root / "secrets/agentibrain/api-token").read_text().strip()}
        return call(self.variables["agentibrain_port"], path, body, bearer).body


@pytest.fixture
def site(new_host, cloud, tmp_path):  # noqa: F811
    if not shutil.which("micromamba"):
        missing("micromamba, to install PostgreSQL, pgvector and Redis")
    with new_host() as host, relay(host.shared, cloud.rest_url):
        yield Site(host, export_commit(FIRST_RELEASE, tmp_path))


def set_up_with_the_release(site, robot, cloud):  # noqa: F811
    """An adopted brain, a customer's with an identity, one that was rolled back, both companions, and backups."""
    host, tags = site.host, companion_images.build(site.host.client)
    port = OldBrainctl(host).up("older", robot=robot, env={"ROBOT_ID": "rap-3"})
    site.play("adopt", released=True)
    # The inventory here is one file, and says the same as the one that adopt wrote.
    shutil.rmtree(host.directory / "host_vars")
    older = {"name": "older", "robot_id": "rap-3", "port": port, "bind": "0.0.0.0", "memory": "none", "https": False}
    images = {name: host.variant(tag=f"{host.prefix}{name}:latest") for name in ("main", "lab")}
    instances = [
        older,
        {"name": "main", "robot_id": "rap-1", "image": images["main"]},
        {"name": "lab", "robot_id": "rap-1", "image": images["lab"], "customer": "globex"},
        {
            "name": "acme",
            "robot_id": "rap-2",
            "customer": "acme",
            "memory": "admin",
            "identity": identity_settings(cloud),
        },
    ]
    site.variables |= {
        "brain_instances": [{**each, "robot": robot} for each in instances],
        "brain_secret_env": {"ANTHROPIC_API_KEY": "sk-ant-of-the-host"},
        "brain_operator_token": cloud.token,
        "brain_v42_port": host.spare_port(),
        "brain_v42_image": tags["v42-2"],
        "brain_v42_postgres_image": tags["postgres"],
        "brain_v42_clients": ["laptop"],
        "agentibrain_port": host.spare_port(),
        "agentibrain_api_image": tags["api-1"],
        "agentibrain_ops_image": tags["ops-1"],
    }
    site.play("site", released=True)
    host.variant(tag=images["lab"])
    site.released_brainctl("update", "--yes", "lab")
    site.released_brainctl("rollback", "lab")
    for each in instances:
        host.write_rows(each["name"], 5)
    site.ask_v42({"note": "backed up"})
    site.ask_agentibrain("/marker", {"text": "backed up"})
    site.play("backup", released=True)


def kill_an_update_with_the_release(site):
    """It dies while it waits for the new container to settle, and that container goes on serving."""
    host = site.host
    image = host.variant(tag=f"{host.prefix}main:latest", schema=3)
    with spawn(host, "update", "--yes", "main", variables=site.released_variables(BRAIN_SETTLE_TIME=30)) as update:
        try:
            wait_for(lambda: "main.next" in host.ids() and host.api("main.next", "/api/standin")["schema"] == 3)
        finally:
            update.kill()
    host.write_rows("main.next", 100)
    record = json.loads((host.shared / "state" / host.prefix / "deploys/main.json").read_text())
    assert record["format"] == 1
    return host.client.api.inspect_image(image)["Id"]


@pytest.mark.timeout(900)
def test_a_host_with_an_interrupted_deploy_upgrades_with_no_restart_and_its_backups_restore(site, robot, cloud):  # noqa: F811
    host = site.host
    set_up_with_the_release(site, robot, cloud)
    new_image = kill_an_update_with_the_release(site)
    starts, keys, rolled_back_to = site.starts(), cloud.active_keys("brain-acme"), host.inspect("lab")["Image"]

    assert {"older", "main", "lab", "acme"} <= set(re.findall(r"\w+", brainctl(host, "status").out))
    assert "rollback" in brainctl(host, "history").ok().out
    assert "main.next" in host.ids()
    output = site.play("site")
    assert re.search(r"recover main: .*finished", output), output
    assert site.starts() == starts
    assert (host.inspect("main")["Image"], host.rows("main"), host.inspect("lab")["Image"]) == (
        new_image,
        105,
        rolled_back_to,
    )
    assert cloud.active_keys("brain-acme") == keys
    assert "changed=0" in site.play("site")
    assert site.starts() == starts

    archives = {path.name.split("-")[1]: path for path in (host.shared / "backups").glob("*.tar")}
    site.ask_v42({"note": "later"})
    site.ask_agentibrain("/marker", {"text": "later"})
    for system in ("brain_v42", "agentibrain"):
        site.play("restore", f"-ebrain_restore_system={system}", f"-ebrain_restore_archive={archives.pop(system)}")
    assert site.ask_v42() == site.ask_agentibrain("/feed")["hot_arcs"] == ["backed up"]
    (brains,) = archives.values()
    host.write_rows("older", 1)
    site.play("restore", f"-ebrain_restore_archive={brains}", "-ebrain_only=main,older")
    assert (host.rows("main"), host.rows("older")) == (5, 5)
