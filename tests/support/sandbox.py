"""A brain host of one test's own: its prefix, directories and ports on this machine's engine."""

import contextlib
import json
import shutil
import uuid
from concurrent.futures import ThreadPoolExecutor

import docker

from tests.equipment.standins.images import variant
from tests.equipment.standins.rootfs import Archive
from tests.support.playbooks import run_playbook
from tests.support.ports import private_ports
from tests.support.waiting import wait_for
from tests.support.web import call

_COUNT_ROWS = """
import shutil, sqlite3
shutil.copytree("/source", "/tmp/copy")
database = sqlite3.connect("/tmp/copy/brain.db")
assert database.execute("PRAGMA integrity_check").fetchone() == ("ok",)
print(database.execute("SELECT count(*) FROM rows").fetchone()[0])
"""


def address_of(container):
    container.reload()
    networks = container.attrs["NetworkSettings"]["Networks"]
    return (networks.get("bridge") or next(iter(networks.values())))["IPAddress"]


class Sandbox:
    """Methods take an instance's name, or "memory", without the prefix."""

    def __init__(self, client, images, directory, port_count=32):
        self.client, self.images, self.directory = client, images, directory
        self.prefix = f"t{uuid.uuid4().hex[:8]}-"
        self.root, self.shared, self.src = (directory / name for name in ("root", "shared", "src"))
        self.environ = {}
        self._claims = contextlib.ExitStack()
        self.ports = self._claims.enter_context(private_ports(port_count))
        self.memory_port, self.port_base = self.ports[:2]
        self._spare_ports = list(self.ports)
        self._started, self._tags = [], []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._claims:
            self.clear()
            kept = f"binabik-kept:{self.prefix}."
            for image in self.client.api.images(name=f"{kept}*"):
                self._tags += [tag for tag in image["RepoTags"] if tag.startswith(kept)]
            for tag in reversed(self._tags):
                with contextlib.suppress(docker.errors.NotFound):
                    self.client.api.remove_image(tag, force=True)

    def clear(self):
        """Remove the sandbox's containers, networks and files."""
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(self._remove, {*self.ids().values(), *self._started}))
        for network in self.client.networks.list(filters={"label": f"binabik.prefix={self.prefix}"}):
            network.remove()
        shutil.rmtree(self.directory, ignore_errors=True)
        if self.directory.exists():
            self.as_root("find", str(self.directory), "-mindepth", "1", "-delete")
        self.directory.mkdir(exist_ok=True)

    def settings(self, **more):
        """The host's settings. Giving `memory` changes only the keys that it names."""
        return {
            "root": str(self.root),
            "shared": str(self.shared),
            "src": str(self.src),
            "prefix": self.prefix,
            "image": self.images.brain,
            "port_base": self.port_base,
            "tailscale_socket": "",
            "firewall": False,
            "settle_time": 0.2,
            # A test of the bake or the rehearsal turns it on. Most others need a bad image to reach the swap.
            "bake_time": 0,
            "rehearse": False,
            **more,
            "memory": {"image": self.images.memory, "port": self.memory_port, **more.get("memory", {})},
        }

    def variables(self, **more):
        return {f"brain_{name}": value for name, value in self.settings(**more).items()}

    def playbook(self, name, *args, **settings):
        return run_playbook(self.directory, name, self.variables(**settings), *args, environ=self.environ)

    def converge(self, check=False, request=None, **settings):
        """Call the engine in this process. `request` holds further fields of its Request."""
        from ansible_collections.binabik.brain.plugins.module_utils._deploy.converge import converge
        from ansible_collections.binabik.brain.plugins.module_utils._plan.request import Request
        from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host

        return converge(parse_host(self.settings(**settings)), Request(check=check, **(request or {})))

    def spare_port(self):
        """A private port, counted down from the top of the range while brains count up."""
        return self._spare_ports.pop()

    def variant(self, image=None, *, tag=None, labels=None, env=None, **switches):
        """The brain image, or another, with switches baked in: drain=1 sets STANDIN_DRAIN=1."""
        tag = variant(self.client, image or self.images.brain, {**switched(**switches), **(env or {})}, labels, tag)
        self._tags += [self.client.api.inspect_image(tag)["Id"], tag]
        return tag

    def restart_with(self, name, **switches):
        """Restart a container with switches that its settings do not show, as when a good brain turns bad."""
        archive = Archive()
        archive.add("/app/switches.json", json.dumps(switched(**switches)).encode())
        container = self.container(name)
        container.stop(timeout=60)
        container.put_archive("/", archive.finish())
        container.start()

    def start(self, image, *command, **options):
        """Run a container that is not the engine's. The options are those of the SDK's `containers.create`."""
        container = self.client.containers.create(image, list(command) or None, **options)
        self._started.append(container.id)
        container.start()
        return container

    def start_robot(self, **switches):
        """A robot of the test's own, and its address. Pause it to switch it off: a stopped one's address is reused."""
        container = self.start(self.images.robot, environment=switched(**switches))
        wait_for(lambda: b"robot_ready" in container.logs(), "the robot")
        return container, address_of(container)

    def as_root(self, *command, volumes=None):
        """The output of a command run as root, with the sandbox's directory at its own path."""
        volumes = volumes or [f"{self.directory}:{self.directory}"]
        container = self.start(self.images.base, *command, volumes=volumes, network_mode="none")
        status, output = container.wait()["StatusCode"], container.logs().decode()
        container.remove()
        assert status == 0, output
        return output

    def ids(self):
        """The id of each container that the engine made here, running or not."""
        listed = self.client.api.containers(all=True, filters={"label": f"binabik.prefix={self.prefix}"})
        return {entry["Names"][0].lstrip("/").removeprefix(self.prefix): entry["Id"] for entry in listed}

    def container(self, name):
        return self.client.containers.get(self.prefix + name)

    def inspect(self, name):
        return self.container(name).attrs

    def env(self, name):
        return dict(entry.split("=", 1) for entry in self.inspect(name)["Config"]["Env"])

    def logs(self, name):
        return self.container(name).logs().decode()

    def port(self, name):
        (bindings,) = self.inspect(name)["HostConfig"]["PortBindings"].values()
        return int(bindings[0]["HostPort"])

    def api(self, name, path, body=None):
        """The body of a brain's answer to a request made with its operator key."""
        reply = call(self.port(name), path, body, {"X-Operator-Key": self.env(name)["OPERATOR_KEY"]})
        assert reply.status == 200, reply
        return reply.body

    def wait_ready(self, name):
        wait_for(lambda: self.api(name, "/api/readyz")["status"] == "ready", f"{name} to be ready")

    def streams(self, name):
        """Which servers a brain really has a stream to, whatever its readiness says."""
        return self.api(name, "/api/standin")["streams"]

    def start_mission(self, name, seconds=None, planner=False):
        """Its id. It lasts `seconds`, or until `finish_mission`. A finished one goes before it, as on a used brain."""
        self.api(name, "/api/missions", {"seconds": 0})
        return self.api(name, "/api/missions", {"seconds": seconds, "planner": planner})["mission"]

    def finish_mission(self, name):
        self.api(name, "/api/missions", {"finish": True})

    def missions(self, name):
        """What became of each of a brain's missions, by id: started (so under way), completed or halted."""
        ledger = self.shared / "brain" / name / "missions.log"
        return dict(line.split()[:2] for line in ledger.read_text().splitlines()) if ledger.exists() else {}

    def write_rows(self, name, count, queued=False, size=16):
        self.api(name, "/api/rows", {"count": count, "queued": queued, "size": size})

    def rows(self, name):
        """The committed rows, as the running brain counts them."""
        return self.api(name, "/api/rows")["rows"]

    def stored_rows(self, name):
        """The rows in a stopped brain's database, which must be intact. `name` may be any data directory's Path."""
        directory = self.shared / "brain" / name
        assert directory.is_dir(), f"no data directory at {directory}"
        return int(self.as_root("python3", "-c", _COUNT_ROWS, volumes=[f"{directory}:/source:ro"]))

    def _remove(self, container_id):
        def gone():
            try:
                self.client.api.remove_container(container_id, force=True, v=True)
            except docker.errors.APIError as error:
                # 409: the engine is already removing it.
                if error.status_code not in (404, 409):
                    raise AssertionError(f"cannot remove {container_id}") from error
                return error.status_code == 404
            return True

        wait_for(gone, f"the removal of {container_id}")


def switched(**switches):
    """The variables that set these stand-in switches."""
    return {f"STANDIN_{name.upper()}": str(int(on) if isinstance(on, bool) else on) for name, on in switches.items()}
