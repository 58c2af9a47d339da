import contextlib
import os
import subprocess

import docker
import pytest

from ansible_collections.binabik.brain.plugins.module_utils._operations.images.build import build
from ansible_collections.binabik.brain.plugins.module_utils._operations.images.rollback import rollback
from ansible_collections.binabik.brain.plugins.module_utils._operations.images.update import update
from ansible_collections.binabik.brain.plugins.module_utils._plan.request import Request
from ansible_collections.binabik.brain.plugins.module_utils._session.session import Session
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host
from tests.support.forge import Forge


class Site:
    """A sandbox whose settings persist from one command to the next, and whose images have tags of its own."""

    def __init__(self, host, robot):
        self.host, self.robot, self.api = host, robot, host.client.api
        self.image, self.memory_image = (f"{host.prefix}{name}:latest" for name in ("brain", "memory"))
        self.settings = {"image": self.image, "memory": {"image": self.memory_image}, "settle_time": 0}
        self.forge = Forge(host.directory / "forge", host.images.brain, host.images.memory)

    def declare(self, *names, memory="none", **own):
        """`own` holds further settings by instance."""
        usual = {"robot": self.robot, "robot_id": "rap-1", "memory": memory}
        self.settings["instances"] = [{"name": name, **usual, **own.get(name, {})} for name in names]

    def tag(self, **switches):
        """Put a new image under the brains' tag, as a pull by hand would. It is quicker than a build."""
        return self.id_of(self.host.variant(tag=self.image, **switches))

    def tag_memory(self):
        return self.id_of(self.host.variant(self.host.images.memory, tag=self.memory_image))

    def id_of(self, reference):
        with contextlib.suppress(docker.errors.NotFound):
            return self.api.inspect_image(reference)["Id"]
        return None

    def runs(self, *names):
        return [self.host.inspect(name)["Image"] for name in names]

    def kept(self):
        return {image["Id"] for image in self.api.images(name=f"binabik-kept:{self.host.prefix}.*")}

    def _run(self, function, check=False, request=None, settings=None, only=None, **options):
        host = parse_host(self.host.settings(**{**self.settings, "only": only, **(settings or {})}))
        with Session(host, Request(check=check, command=function.__name__, **request or {})) as session:
            return function(session, **options)

    def build(self, **options):
        return self._run(build, **options)

    def update(self, **options):
        return self._run(update, **options)

    def rollback(self, *names, **options):
        return self._run(rollback, only=list(names), **options)

    def site(self, check=False, **more):
        """The steps of the site playbook."""
        settings = {**self.settings, **more}
        if (report := self.host.converge(check, **settings)).missing_prerequisites:
            pending = frozenset(self.build(check=check, only_lacking=True, settings=more).pending_images)
            report = self.host.converge(check, {"pending_images": pending}, **settings)
        assert check or not report.missing_prerequisites
        return report

    def playbook(self, name, *arguments):
        return self.host.playbook(name, *arguments, **self.settings)


@pytest.fixture
def has_buildkit(monkeypatch, tmp_path):
    """Selects it, as it is quicker. Debian 12 has no buildx, but its own docker command has BuildKit built in."""

    def succeeds(script):
        return subprocess.run(script, shell=True, capture_output=True, check=False).returncode == 0

    if not succeeds("docker buildx version"):
        if not succeeds("/usr/bin/docker --version | grep -F ' 20.10.'"):
            return False
        (tmp_path / "docker").symlink_to("/usr/bin/docker")
        monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("DOCKER_BUILDKIT", "1")
    return True


@pytest.fixture
def site(host, robot, monkeypatch, has_buildkit):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    site = Site(host, robot)
    yield site
    used = site.runs(*host.ids())
    host.clear()
    for image in (site.image, site.memory_image, *used):
        with contextlib.suppress(docker.errors.APIError):
            site.api.remove_image(image)
