"""A bare Debian 12 host under systemd, with a firewall and daemon settings of its own."""

import io
import json
import os
import shlex
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest
import requests
import urllib3

from tests.equipment.lab.hosts import REGISTRY, Host, Lab
from tests.support.parts import missing
from tests.support.playbooks import Run, ansible_environment, playbook_command
from tests.support.releases import ROOT
from tests.support.sandbox import address_of

NAME = "bare"
IMAGES = {
    f"{REGISTRY}brain:1": {"standin": "brain", "env": {"STANDIN_RETRY": "1"}},
    f"{REGISTRY}memory:1": {"standin": "memory"},
}
DAEMON_SETTINGS = {"log-opts": {"compress": "true", "max-size": "5m", "max-file": "2"}}
BEFORE_THE_FIRST_RUN = f"""
    mkdir -p /etc/docker
    echo {shlex.quote(json.dumps(DAEMON_SETTINGS))} >/etc/docker/daemon.json
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends ufw
    # The kernel is shared with the machine outside, so ufw must neither tune it nor log to it.
    sed -i 's/^IPV6=.*/IPV6=no/; s/^IPT_SYSCTL=.*/IPT_SYSCTL=/' /etc/default/ufw
    ufw logging off
    ufw allow 22/tcp
    ufw allow 5000/tcp
    ufw --force enable
"""

pytestmark = pytest.mark.timeout(900)


class Machine:
    def __init__(self, lab, scratch):
        self.lab, self.scratch = lab, scratch
        self.instances = [
            {"name": "main", "robot": "rap-1", "models": False, "port": 8001, "bind": "0.0.0.0"},
            {"name": "acme", "robot": "rap-1", "robot_id": "rap-2", "models": False, "customer": "acme"},
        ]

    def as_root(self, script, *arguments):
        status, output = self.lab.container(NAME).exec_run(["sh", "-ec", script, *arguments])
        assert status == 0, output.decode()
        return output.decode()

    def site(self):
        variables = {
            "ansible_ssh_common_args": f"-F {shlex.quote(str(self.lab.directory / 'ssh_config'))}",
            "ansible_python_interpreter": "/usr/bin/python3",
            "brain_image": f"{REGISTRY}brain:1",
            "brain_memory": {"image": f"{REGISTRY}memory:1"},
            "brain_settle_time": 0.2,
            "brain_instances": self.instances,
        }
        (inventory := self.scratch / "inventory.json").write_text(
            json.dumps({"brain_hosts": {"hosts": {NAME: variables}}})
        )
        command, environ = playbook_command("site", inventory), ansible_environment(self.scratch)
        done = subprocess.run(command, cwd=self.scratch, env=environ, input="", capture_output=True, text=True)
        return Run(done.returncode, done.stdout + done.stderr)

    def observe(self):
        """By name, each container's id and start, and the servers that a brain has attached."""
        return json.loads(self.as_root('python3 -c "$0"', (ROOT / "molecule/shared/observe.py").read_text()))

    def reaches(self, brain, port):
        """Whether a brain can connect to a port on the host's own address."""
        address = ("host.docker.internal", port)
        script = f"import socket; s = socket.socket(); s.settimeout(2); print(s.connect_ex({address}))"
        return self.as_root(f'docker exec brain-{brain} python3 -c "$0"', script).strip() == "0"

    def assert_attached_and_apart(self):
        observed = self.observe()
        assert observed["main"]["attached"] == observed["acme"]["attached"] == ["grasp", "memory", "r1-abstraction"]
        assert (self.reaches("acme", 9103), self.reaches("acme", 8001)) == (True, False)
        assert "Status: active" in self.as_root("ufw status")
        return observed

    def pip_install(self, *packages):
        """Put this machine's pure-Python packages where `sudo pip install` would."""
        with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
            for package in packages:
                archive.add(Path(package.__file__).parent, package.__name__)
        self.lab.container(NAME).put_archive("/usr/local/lib/python3.11/dist-packages", buffer.getvalue())


@pytest.fixture(scope="module")
def machine(docker_client):
    if not shutil.which("mmdebstrap"):
        missing("mmdebstrap")
    lab = Lab(docker_client, f"bare-{os.getpid()}")
    # The path of SSH's control socket must be short.
    with tempfile.TemporaryDirectory() as scratch:
        try:
            lab.create([Host(NAME, image="bare", images=IMAGES, robots=["rap-1"])])
            machine = Machine(lab, Path(scratch))
            machine.as_root(BEFORE_THE_FIRST_RUN)
            yield machine
        finally:
            lab.destroy()


# One test, so that parallel workers do not each stand up a host.
def test_one_run_sets_it_up_and_the_next_changes_nothing(machine):
    first = machine.site()
    assert first.rc == 0, first.output
    assert machine.as_root("systemctl is-enabled docker.service").strip() == "enabled"
    before = machine.assert_attached_and_apart()
    # The engine adds its own log options to each container's.
    assert '"compress":"true"' in machine.as_root("docker inspect --format '{{json .HostConfig.LogConfig}}' brain-main")
    second = machine.site()
    assert (second.rc, "changed=0" in second.output, machine.observe()) == (0, True, before), second.output

    machine.lab.reboot(NAME)
    machine.assert_attached_and_apart()
    # It is our rules that keep the customer out, and not only ufw.
    machine.as_root("ufw disable")
    assert (machine.reaches("main", 8001), machine.reaches("acme", 8001)) == (True, False)
    machine.as_root("ufw --force enable")

    # With this daemon setting, brains dial memory at another of the host's addresses.
    settings = json.dumps({**DAEMON_SETTINGS, "host-gateway-ip": address_of(machine.lab.container(NAME))})
    machine.as_root('echo "$0" >/etc/docker/daemon.json; systemctl restart docker.service', settings)
    moved = machine.site()
    assert moved.rc == 0, moved.output
    machine.assert_attached_and_apart()

    # Debian's SDK 5.0.3 imports beside either of these, and then fails at its first call.
    for package in (urllib3, requests):
        machine.pip_install(package)
        broken = machine.site()
        assert broken.rc != 0 and "remove the pip packages that hide the system's" in broken.output, broken.output
        machine.as_root("rm -r /usr/local/lib/python3.11/dist-packages/*")
