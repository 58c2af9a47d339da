"""Create, reboot and destroy the containers of one scenario."""

import dataclasses
import hashlib
import io
import json
import shutil
import socket
import subprocess
import tarfile
from pathlib import Path

from tests.equipment.lab.images import OLDEST_SUITE, host_image
from tests.equipment.standins import images as standins
from tests.equipment.standins import tailscale
from tests.support.ports import private_ports
from tests.support.sandbox import address_of
from tests.support.waiting import wait_for

ROOT = Path(__file__).resolve().parents[3]
LABEL = "binabik.lab"
REGISTRY = "127.0.0.1:5000/"
USER_ID = 1000
TAILSCALE_DIRECTORY = "/run/tailscale"


@dataclasses.dataclass(frozen=True)
class Host:
    """What an inventory says about a host in its variable `lab`."""

    name: str
    image: str = "prepared"
    init: str = "systemd"
    # The variable LAB_SUITE overrides it for every host.
    suite: str = OLDEST_SUITE
    # Keep images in containerd, as a new Engine 29 does. It needs a suite after bookworm.
    containerd_store: bool = False
    # Name on the host to {standin: brain|memory, env: {...}}. A name under REGISTRY is offered there, not loaded.
    images: dict = dataclasses.field(default_factory=dict)
    robots: list = dataclasses.field(default_factory=list)
    # Fields of the fake's Node, or None for a host without Tailscale.
    tailscale: dict | None = None


class Lab:
    def __init__(self, client, scenario):
        self.client = client
        self.name = f"lab-{hashlib.sha256(bytes(ROOT)).hexdigest()[:6]}-{scenario}"
        self.labels = {LABEL: self.name}
        self.directory = ROOT / ".cache" / "lab" / scenario

    def create(self, hosts):
        if (self.directory / "ssh_config").exists() and self._containers():
            return
        self.destroy()
        self.directory.mkdir(parents=True, mode=0o700)
        for key in ("user_key", "host_key"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.directory / key], check=True)
        images = standins.build(self.client)
        robots = {name: self._start_robot(name, images) for name in {name for host in hosts for name in host.robots}}
        with private_ports() as ports:
            spare = iter(ports)
            placed = [(host, next(spare), next(spare)) for host in hosts]
            for host, ssh_port, registry_port in placed:
                self._start_host(host, {name: robots[name] for name in host.robots}, images, ssh_port, registry_port)
        for host, _, registry_port in placed:
            self._wait_for_boot(host.name)
            self._supply_images(host, images, registry_port)
        self._write_ssh_config({host.name: port for host, port, _ in placed})

    def reboot(self, name):
        self.container(name).restart(timeout=120)
        self._wait_for_boot(name)

    def destroy(self):
        for container in self._containers():
            self.client.api.remove_container(container["Id"], force=True, v=True)
        for volume in self.client.volumes.list(filters={"label": f"{LABEL}={self.name}"}):
            volume.remove()
        shutil.rmtree(self.directory, ignore_errors=True)

    def container(self, name):
        return self.client.containers.get(f"{self.name}-{name}")

    def _containers(self):
        return self.client.api.containers(all=True, filters={"label": f"{LABEL}={self.name}"})

    def _wait_for_boot(self, name):
        def is_up():
            container = self.container(name)
            if container.status == "exited":
                hint = "If its suite is after trixie, its systemd needs a machine with cgroup v2."
                raise RuntimeError(f"{name} did not boot. {hint}\n{container.logs().decode()}")
            return _greets(int(container.attrs["HostConfig"]["PortBindings"]["22/tcp"][0]["HostPort"]))

        wait_for(is_up, f"SSH on {name}")

    def _start_robot(self, name, images):
        robot = self.client.containers.run(images.robot, name=f"{self.name}-{name}", labels=self.labels, detach=True)
        return address_of(robot)

    def _start_host(self, host, robots, images, ssh_port, registry_port):
        api = self.client.api
        binds = [] if host.tailscale is None else [self._start_tailscale(host, robots, images)]
        # The least that a nested engine needs; --privileged would also hand over this machine's devices.
        limits = api.create_host_config(
            # SYS_PTRACE lets `docker exec` enter a container that runs as another user.
            cap_add=["SYS_ADMIN", "NET_ADMIN", "SYS_PTRACE"],
            security_opt=["seccomp=unconfined", "apparmor=unconfined"],
            cgroupns="private",
            init=host.init != "systemd",
            tmpfs={"/run": "exec,mode=755"},
            binds=binds,
            extra_hosts=robots,
            port_bindings={22: ("127.0.0.1", ssh_port), 5000: ("127.0.0.1", registry_port)},
        )
        container = api.create_container(
            host_image(self.client, host.image, host.suite),
            ["/usr/local/sbin/init", host.init],
            name=f"{self.name}-{host.name}",
            hostname=host.name,
            labels=self.labels,
            ports=[22, 5000],
            volumes=["/var/lib/docker", "/var/lib/containerd"],
            stop_signal="SIGRTMIN+3" if host.init == "systemd" else "SIGTERM",
            host_config={**limits, "MaskedPaths": [], "ReadonlyPaths": []},
            use_config_proxy=False,
        )
        files = {
            "etc/ssh/ssh_host_ed25519_key": ((self.directory / "host_key").read_text(), 0o600),
            "etc/ssh/authorized_keys": ((self.directory / "user_key.pub").read_text(), 0o644),
            "etc/ssh/sshd_config.d/lab.conf": (
                "HostKey /etc/ssh/ssh_host_ed25519_key\nAuthorizedKeysFile /etc/ssh/authorized_keys\n"
                "PasswordAuthentication no\nAllowUsers ops\n",
                0o644,
            ),
        }
        if host.containerd_store:
            files["etc/docker/daemon.json"] = (json.dumps({"features": {"containerd-snapshotter": True}}), 0o644)
        api.put_archive(container, "/", _archive(files))
        api.start(container)

    def _start_tailscale(self, host, robots, images):
        """A bare host has no Python, so the fake runs beside it. Returns the bind that shares its socket."""
        name = f"{self.name}-{host.name}-tailscale"
        bind = f"{self.client.volumes.create(name, labels=self.labels).name}:{TAILSCALE_DIRECTORY}"
        state = f"{TAILSCALE_DIRECTORY}/node.json"
        command = ["python3", "/tailscale.py", f"{TAILSCALE_DIRECTORY}/tailscaled.sock", "--state", state]
        fake = self.client.containers.create(
            images.base, command, name=name, labels=self.labels, volumes=[bind], network_mode="none"
        )
        files = {
            "tailscale.py": (Path(tailscale.__file__).read_text(), 0o644),
            "etc/passwd": (f"root:x:0:0::/root:/bin/sh\nops:x:{USER_ID}:{USER_ID}::/:/bin/sh\n", 0o644),
        }
        fake.put_archive("/", _archive(files))
        node = json.dumps({"name": host.name, "peers": robots, **host.tailscale})
        fake.put_archive(TAILSCALE_DIRECTORY, _archive({"node.json": (node, 0o644)}))
        fake.start()
        return bind

    def _supply_images(self, host, images, registry_port):
        api = self.client.api
        local = {name: f"127.0.0.1:{registry_port}/{name.removeprefix(REGISTRY)}" for name in host.images}
        made = []
        try:
            for name, recipe in host.images.items():
                source = getattr(images, recipe["standin"])
                made.append(standins.variant(self.client, source, recipe.get("env"), tag=local[name]))
                if name.startswith(REGISTRY):
                    wait_for(lambda tag=local[name]: _pushed(api, tag), f"the registry on {host.name}")
                else:
                    self._load(host, local[name], name)
        finally:
            for tag in made:
                api.remove_image(tag)

    def _load(self, host, tag, name):
        container = self.container(host.name)
        wait_for(lambda: container.exec_run("docker version").exit_code == 0, f"the engine on {host.name}")
        container.put_archive(
            "/var/lib/docker", _archive({"image.tar": (b"".join(self.client.api.get_image(tag)), 0o600)})
        )
        script = 'docker load -i "$0" && rm "$0" && docker tag "$1" "$2" && docker rmi "$1"'
        status, output = container.exec_run(["sh", "-c", script, "/var/lib/docker/image.tar", tag, name])
        assert status == 0, output

    def _write_ssh_config(self, ports):
        (self.directory / "known_hosts").write_text(f"lab {(self.directory / 'host_key.pub').read_text()}")
        common = f"""Host *
  HostName 127.0.0.1
  HostKeyAlias lab
  User ops
  IdentitiesOnly yes
  IdentityFile "{self.directory}/user_key"
  UserKnownHostsFile "{self.directory}/known_hosts"
"""
        each = "".join(f"Host {name}\n  Port {port}\n" for name, port in ports.items())
        (self.directory / "ssh_config").write_text(each + common)


def _greets(port):
    with socket.create_connection(("127.0.0.1", port), timeout=10) as connection:
        return connection.recv(4) == b"SSH-"


def _pushed(api, tag):
    return not any("errorDetail" in line for line in api.push(tag, stream=True, decode=True, auth_config={}))


def _archive(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, (content, mode) in files.items():
            data = content.encode() if isinstance(content, str) else content
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(data), mode
            archive.addfile(entry, io.BytesIO(data))
    return buffer.getvalue()
