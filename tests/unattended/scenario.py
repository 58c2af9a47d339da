"""A host that runs unattended, on lab hosts with real systemd, restic over SFTP, node_exporter and Prometheus.

It takes some minutes, so only `make unattended` runs it. Each step builds on the one before.
"""

import json
import subprocess
from pathlib import Path
from urllib.parse import urlencode

import docker
import pytest
import yaml

from tests.equipment.lab.hosts import Host, Lab
from tests.support.playbooks import ansible_environment, playbook_command
from tests.support.sandbox import address_of
from tests.support.waiting import wait_for

# Each step is several playbook runs, or installs packages.
pytestmark = pytest.mark.timeout(900)

ROOT = Path(__file__).parents[2]
PASSWORD = "canary-repository-password"
IMAGES = {"binabik-brain:latest": {"standin": "brain"}, "binabik-brain-memory:latest": {"standin": "memory"}}
BRAIN_HOST = Host("lab1", images=IMAGES, robots=["rap-1"])
INSTALL = "sudo apt-get update -qq && sudo DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends"
BRAINCTL_DIRECTORY = "$HOME/sage/orchestrator/shared/brainctl/brain-/bin"
FETCH = "import sys, urllib.request; print(urllib.request.urlopen(sys.argv[1]).read().decode())"


class Site:
    """A brain host, and a second machine that keeps its backups and watches it."""

    def __init__(self, client, directory):
        self.directory = directory
        self.labs = {"lab1": Lab(client, "unattended"), "vault": Lab(client, "unattended-vault")}

    def shell(self, host, script, stdin="", check=True):
        command = [
            "ssh",
            "-F",
            self.labs[host].directory / "ssh_config",
            host,
            f"PATH=$PATH:{BRAINCTL_DIRECTORY}; {script}",
        ]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
        assert done.returncode == 0 or not check, done.stdout + done.stderr
        return done.stdout

    def address(self, host):
        return address_of(self.labs[host].container(host))

    def new_brain_host(self):
        """It has nothing but an engine, the images, and an SSH key for the vault."""
        self.labs["lab1"].destroy()
        self.labs["lab1"].create([BRAIN_HOST])
        keys = self.labs["vault"].directory
        self.shell("lab1", "umask 77; mkdir -p .ssh; cat >.ssh/id_ed25519", (keys / "user_key").read_text())
        self.shell("lab1", "cat >.ssh/known_hosts", f"{self.address('vault')} {(keys / 'host_key.pub').read_text()}")

    def play(self, name, *args, **variables):
        variables = {
            "ansible_ssh_common_args": f"-F {self.labs['lab1'].directory / 'ssh_config'}",
            "brain_instances": [{"name": each, "robot": "rap-1"} for each in ("main", "second")],
            "brain_backup_repository": f"sftp:ops@{self.address('vault')}:/home/ops/restic",
            "brain_backup_password": PASSWORD,
            "brain_metrics_directory": "/var/lib/prometheus/node-exporter",
            "brain_metrics_interval": 5,
            **variables,
        }
        (inventory := self.directory / "inventory.json").write_text(
            json.dumps({"brain_hosts": {"hosts": {"lab1": variables}}})
        )
        command, environ = playbook_command(name, inventory, *args), ansible_environment(self.directory)
        done = subprocess.run(
            command, env=environ, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stdout + done.stderr
        assert PASSWORD not in done.stdout + done.stderr
        return done.stdout

    def observe(self, *arguments):
        program = (ROOT / "molecule/shared/observe.py").read_text()
        return json.loads(self.shell("lab1", " ".join(["python3 -", *arguments]), program))

    def keys_and_ports(self):
        found = json.loads(self.shell("lab1", "docker inspect brain-main brain-second brain-memory"))
        # Each lab host gets a build of the stand-ins with an id of its own.
        envs = [sorted(line for line in each["Config"]["Env"] if not line.startswith("STANDIN_")) for each in found]
        return envs, [each["HostConfig"]["PortBindings"] for each in found]

    def status(self):
        return json.loads(self.shell("lab1", "brainctl status --json", check=False))

    def query(self, expression):
        url = f"http://127.0.0.1:9090/api/v1/query?{urlencode({'query': expression})}"
        reply = self.shell("vault", f"python3 - '{url}'", FETCH, check=False)
        return json.loads(reply)["data"]["result"] if reply else []


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(docker.from_env(), tmp_path_factory.mktemp("unattended"))
    try:
        site.labs["vault"].create([Host("vault")])
        site.new_brain_host()
        yield site
    finally:
        for lab in site.labs.values():
            lab.destroy()


def test_site_installs_restic_and_the_timers_once(site):
    # With `second` first, the ports are not those that a new host would give.
    site.play("site", brain_instances=[{"name": "second", "robot": "rap-1"}])
    site.play("site", "-vvv")
    assert "changed=0" in site.play("site")
    assert (
        site.shell("lab1", "systemctl is-active binabik-brain-backup.timer binabik-brain-metrics.timer").split()
        == ["active"] * 2
    )


def test_the_timer_backs_up_and_proves_a_restore(site):
    site.observe("main", """'{"count": 500}'""")
    site.play("site", brain_backup_schedule="*:*:0/20")
    wait_for(lambda: site.status()["backups"].get("brains", {}).get("last_proof"), "a proven backup", 300)
    site.play("site", brain_backup_schedule="")
    wait_for(lambda: "inactive" in site.shell("lab1", "systemctl is-active binabik-brain-backup.service", check=False))
    assert "main" in site.shell("lab1", "brainctl backups")
    assert "binabik-brain-backup" not in site.shell("lab1", "ls /etc/systemd/system")


def test_prometheus_scrapes_the_host_and_alerts(site):
    site.shell("lab1", f"{INSTALL} prometheus-node-exporter && sudo systemctl start prometheus-node-exporter")
    site.shell("vault", f"{INSTALL} prometheus")
    # The rules as shipped, but for their waits.
    rules = yaml.safe_load((ROOT / "monitoring/alerts.yml").read_text())
    for rule in rules["groups"][0]["rules"]:
        rule["for"] = "2s" if rule["alert"] in ("BrainBroken", "BrainBackupFailed") else rule["for"]
    scrape = {"job_name": "node", "static_configs": [{"targets": [f"{site.address('lab1')}:9100"]}]}
    config = {
        "global": {"scrape_interval": "2s", "evaluation_interval": "2s"},
        "rule_files": ["alerts.yml"],
        "scrape_configs": [scrape],
    }
    for name, content in (("alerts.yml", rules), ("prometheus.yml", config)):
        site.shell("vault", f"sudo tee /etc/prometheus/{name}", yaml.safe_dump(content))
    site.shell("vault", "sudo systemctl restart prometheus")

    def firing():
        return {
            (each["metric"]["alertname"], each["metric"].get("brain"))
            for each in site.query('ALERTS{alertstate="firing"}')
        }

    wait_for(lambda: site.query("binabik_brain_verdict"), "a scrape")
    assert firing() == set()
    site.shell("lab1", "docker stop brain-second")
    wait_for(lambda: ("BrainBroken", "second") in firing(), "the stopped brain's alert")
    for panel in json.loads((ROOT / "monitoring/dashboard.json").read_text())["panels"]:
        assert site.query(panel["targets"][0]["expr"].replace("$host", ".*").replace("$customer", ".*")), panel["title"]
    site.shell("lab1", "docker start brain-second")

    site.shell("vault", "mv restic away")
    assert "cannot open the backup repository" in site.shell("lab1", "brainctl backup 2>&1", check=False)
    wait_for(lambda: ("BrainBackupFailed", None) in firing(), "the failed backup's alert")
    site.shell("vault", "mv -T away restic")
    metrics = site.shell("lab1", "cat /var/lib/prometheus/node-exporter/*.prom")
    secrets = [
        line.partition("=")[2] for line in site.shell("lab1", "grep = sage/orchestrator/brain-host/brain.env").split()
    ]
    assert secrets and not [secret for secret in (PASSWORD, *secrets) if secret and secret in metrics]


def test_a_destroyed_host_comes_back_with_every_row_key_and_port(site):
    before = site.keys_and_ports()
    site.new_brain_host()
    site.play("restore", "-vvv", "-e", "brain_restore_archive=latest")
    site.play("site")
    assert site.observe()["main"]["rows"] == 500
    assert site.keys_and_ports() == before
    assert site.status()["verdict"] == "alive"
    assert "Saved" in site.play("backup")
