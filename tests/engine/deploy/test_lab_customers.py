"""The customers' matrix on both lab engines, over SSH and by playbook, for an operator who is not root."""

import contextlib
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from unittest import mock

import docker
import pytest

from tests.engine.deploy.test_customers import OWNERS, assert_kept_apart, leave_marks, settings_for
from tests.equipment.lab.hosts import Host, Lab
from tests.equipment.standins.images import build
from tests.support.parts import missing
from tests.support.playbooks import run_with_inventory
from tests.support.sandbox import Sandbox
from tests.support.waiting import wait_for

IMAGES = {"brain:1": {"standin": "brain"}, "brain:2": {"standin": "brain"}, "memory:1": {"standin": "memory"}}
HOSTS = [Host("old", images=IMAGES), Host("new", suite="trixie", containerd_store=True, images=IMAGES)]


class Fleet:
    def __init__(self, lab, scratch):
        self.lab, self.scratch = lab, scratch
        self.ssh = ["ssh", "-F", str(lab.directory / "ssh_config")]
        # Each lends its prefix and its ports to a lab host, and looks at that host through a tunnel.
        self.views = {host.name: Sandbox(lab.client, build(lab.client), scratch / host.name) for host in HOSTS}
        self.settings = {name: settings_for(OWNERS, image="brain:1") for name in self.views}

    def play(self, playbook, *arguments):
        hosts = {}
        for name, view in self.views.items():
            memory = {"image": "memory:1", "port": view.memory_port}
            own = {"prefix": view.prefix, "port_base": view.port_base, "memory": memory, "bake_time": 0}
            hosts[name] = {f"brain_{key}": value for key, value in {**self.settings[name], **own}.items()}
        common = {"ansible_ssh_common_args": " ".join(self.ssh[1:]), "ansible_python_interpreter": "/usr/bin/python3"}
        hosts["new"] |= {"ansible_become": True, "brain_user": "ops"}
        (inventory := self.scratch / "hosts.json").write_text(
            json.dumps({"brain_hosts": {"hosts": hosts, "vars": common}})
        )
        run = run_with_inventory(self.scratch, playbook, inventory, *arguments)
        assert run.rc == 0, run.output

    @contextlib.contextmanager
    def view_of(self, name):
        view, socket = self.views[name], self.scratch / "docker.sock"
        forwards = [f"-L127.0.0.1:{port}:127.0.0.1:{port}" for port in view.ports[:8]]
        socket.unlink(missing_ok=True)
        with subprocess.Popen([*self.ssh, "-Nq", *forwards, f"-L{socket}:/var/run/docker.sock", name]) as tunnel:
            try:
                wait_for(socket.exists, "the tunnel")
                wait_for(lambda: self.lab.container(name).exec_run("docker version").exit_code == 0, "the engine")
                view.client = docker.DockerClient(f"unix://{socket}")
                for brain in view.ids().keys() - {"memory"}:
                    view.wait_ready(brain)
                with mock.patch.dict(os.environ, DOCKER_HOST=f"unix://{socket}"):
                    yield view
            finally:
                view.client = self.lab.client
                tunnel.terminate()

    def assert_kept_apart(self):
        for name in self.views:
            with self.view_of(name) as view:
                assert_kept_apart(view, OWNERS)


@pytest.fixture
def fleet(docker_client):
    if not shutil.which("mmdebstrap"):
        missing("mmdebstrap")
    lab = Lab(docker_client, f"customers-{os.getpid()}")
    # The paths of sockets must be short.
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        stack.callback(lab.destroy)
        lab.create(HOSTS)
        fleet = Fleet(lab, Path(scratch))
        for view in fleet.views.values():
            stack.enter_context(view)
        yield fleet


@pytest.mark.long
@pytest.mark.timeout(1800)
def test_customers_stay_apart_through_a_reboot_an_update_a_rotation_and_a_restore_and_one_moves(fleet):
    fleet.play("site")
    for name in fleet.views:
        with fleet.view_of(name) as view:
            leave_marks(view, OWNERS)
    fleet.assert_kept_apart()

    for name in fleet.views:
        fleet.lab.reboot(name)
    fleet.assert_kept_apart()

    for settings in fleet.settings.values():
        settings["image"] = "brain:2"
    fleet.play("site")
    fleet.assert_kept_apart()

    fleet.play("audit")
    fleet.play("backup")
    fleet.play("rotate", "-ebrain_rotate=operator_key,robot_memory_tokens")
    fleet.assert_kept_apart()

    fleet.play("restore", "-ebrain_restore_archive=latest")
    fleet.assert_kept_apart()

    (mover,) = settings_for({"mover": "mover"})["instances"]
    fleet.settings["old"]["instances"].append(mover)
    fleet.play("site")
    with fleet.view_of("old") as view:
        view.write_rows("mover", 50)
        key = view.env("mover")["OPERATOR_KEY"]
    for source, destination in (("old", "new"), ("new", "old")):
        fleet.settings[source]["instances"].remove(mover)
        fleet.settings[destination]["instances"].append(mover)
        fleet.play("move")
        with fleet.view_of(destination) as view:
            assert (view.rows("mover"), view.env("mover")["OPERATOR_KEY"]) == (50, key)
        with fleet.view_of(source) as view:
            assert "mover" not in view.ids()
