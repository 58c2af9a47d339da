"""A stand-in for the old bash brainctl, which is private. It starts containers with the real `docker run`.

Its labels and mount points differ from the collection's wherever the contract leaves them open.
"""

import os
import shutil
import subprocess

from tests.support.parts import missing
from tests.support.waiting import wait_for

OPERATOR_KEY = "old-operator-key-0123456789"
MANIFEST = """\
servers:
  - {name: r1-abstraction, url: "http://${ROBOT_HOST}:9220/sse", blocking: [move]}
  - {name: memory, url: "${MEMORY_URL}", header: "Authorization: Bearer ${MEMORY_AUTH_TOKEN}", blocking: []}
"""
MANIFEST_MOUNT = "/opt/robots/active.yaml"


def docker(sandbox, verb, *words, environ=None):
    """`docker run` or `docker create`, with none of the caller's settings. The sandbox removes the container."""
    if not shutil.which("docker"):
        missing("the docker command")
    record = sandbox.directory / "container.id"
    record.unlink(missing_ok=True)
    command = ["docker", "--config", sandbox.directory / ".docker", verb, "--pull=never", "--cidfile", record, *words]
    done = subprocess.run(command, env={**os.environ, **(environ or {})}, capture_output=True, text=True, check=False)
    if record.exists():
        sandbox._started.append(record.read_text())
    return done


class OldBrainctl:
    def __init__(self, sandbox, env="", tailscale=None):
        """`env` is the rest of brain.env."""
        self.host, self.tailscale, self.names = sandbox, tailscale, []
        self.env_file = self.write("brain.env", f"OPERATOR_KEY={OPERATOR_KEY}\n{env}")
        self.write("robots/r1.yaml", MANIFEST)

    def write(self, name, text):
        path = self.host.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        path.chmod(0o600)
        os.utime(path, (0, 0))
        return path

    def memory(self, *options, **env):
        data = self._volume(self.host.shared / "memory", "/data")
        port = ("-p", f"{self.host.memory_port}:9103")
        self._run("memory", self.host.images.memory, *data, *port, *_pairs("-e", env), *options)
        wait_for(lambda: "memory_ready" in self.host.logs("memory"), "memory")

    def up(self, name, *options, robot="", address=None, manifest="r1", token=None, secrets=None, https=None, **more):
        """`token` is its memory token: "" for open memory, None for no memory. Returns its port."""
        host, port, env = self.host, self.host.spare_port(), more.get("env", {})
        derived = {
            "BRAIN_NAME": f"brain-{name}",
            "ROBOT_HOST": robot,
            "ROBOT_ID": robot.partition(".")[0] or name,
            "ROBOT_PROFILE": "",
            "ROBOTS_FILE": MANIFEST_MOUNT,
            "RVC_OVERRIDES": "",
            "EXTRA_MCP_SERVERS": "",
        }
        if token is not None:
            url = f"http://host.docker.internal:{host.memory_port}/sse"
            derived.update(MEMORY_URL=url, MEMORY_AUTH_TOKEN=token, ROBOT_CUSTOMER="", ROBOT_FACTORY="")
        derived.update(env)
        labels = {
            "brain.robot": robot,
            "brain.robot_id": derived["ROBOT_ID"],
            "brain.memory_scope": "",
            "brain.listen": port,
            "brain.extra_env": secrets or "",
        }
        self._run(
            name,
            more.get("image", host.images.brain),
            *("--env-file", self.env_file, *(("--env-file", secrets) if secrets else ())),
            *_pairs("-e", derived),
            *_pairs("--label", labels),
            *("-p", f"{port}:8000", "--add-host", "host.docker.internal:host-gateway"),
            *(("--add-host", f"{robot}:{address}") if address else ()),
            *self._volume(host.shared / "brain" / name, "/app/data"),
            *self._volume(host.shared / "pricing", "/app/config/pricing"),
            *self._volume(host.shared / "recoveries", "/shared/recoveries"),
            *("-v", f"{host.root}/robots/{manifest}.yaml:{MANIFEST_MOUNT}:ro"),
            *options,
        )
        if https:
            self.serve(https, port)
        return port

    def serve(self, https, port):
        node = self.tailscale.node
        node.config = node.config or {"TCP": {}, "Web": {}}
        node.config["TCP"][str(https)] = {"HTTPS": True}
        node.config["Web"][f"{node.dns_name}:{https}"] = {"Handlers": {"/": {"Proxy": f"http://localhost:{port}"}}}

    def starts(self):
        """Changes when any of the containers is restarted or replaced."""
        found = {name: self.host.inspect(name) for name in self.names}
        return {name: (each["Id"], each["State"]["StartedAt"]) for name, each in found.items()}

    def _volume(self, source, target):
        source.mkdir(parents=True, exist_ok=True)
        return "-v", f"{source}:{target}"

    def _run(self, name, image, *options):
        common = ("-d", "--name", self.host.prefix + name, "--restart", "unless-stopped", "--stop-timeout", "30")
        done = docker(self.host, "run", *common, *options, image)
        assert done.returncode == 0, done.stderr
        self.names.append(name)


def _pairs(option, values):
    return [word for key, value in values.items() for word in (option, f"{key}={value}")]
