"""The companion systems on a test's own sandbox, called in this process."""

import contextlib
import functools
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from ansible_collections.binabik.brain.plugins.module_utils._base.redact import Redactor
from ansible_collections.binabik.brain.plugins.module_utils._docker.engine import Engine
from ansible_collections.binabik.brain.plugins.module_utils._docker.helper import execute
from ansible_collections.binabik.brain.plugins.module_utils._operations.backup.restore import find_archive
from ansible_collections.binabik.brain.plugins.module_utils._operations.companions import archives
from ansible_collections.binabik.brain.plugins.module_utils._operations.companions.agentibrain.vault import (
    read_scaffold,
)
from ansible_collections.binabik.brain.plugins.module_utils._operations.companions.swap import Swapper
from ansible_collections.binabik.brain.plugins.module_utils._operations.companions.systems import opened
from ansible_collections.binabik.brain.plugins.module_utils._plan.request import Request
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host


@functools.cache
def real_scaffold():
    with tempfile.TemporaryDirectory() as vault:
        subprocess.run(
            [Path(sys.executable).with_name("agentibrain"), "scaffold", vault], capture_output=True, check=True
        )
        return read_scaffold(Path(vault))


class Site:
    """Keyword arguments change `settings` for one call."""

    def __init__(self, sandbox, system, **settings):
        self.sandbox, self.system, self.settings = sandbox, system, {"port": sandbox.spare_port(), **settings}
        self.host_settings = sandbox.settings(settle_time=0)
        self.port, self.secrets = self.settings["port"], sandbox.root / "secrets" / system

    @property
    def host(self):
        return parse_host(self.host_settings)

    def opened(self, check=False, rotate=(), **settings):
        params = {"settings": {**self.settings, **settings}, "rotate": rotate}
        params["scaffold"] = real_scaffold() if self.system == "agentibrain" else None
        return opened(self.host, Request(check=check), self.system, params)

    def apply(self, **options):
        with self.opened(**options) as system:
            return system.apply()

    def converge(self, **options):
        """The actions of a run that must succeed."""
        report = self.apply(**options)
        assert not report.errors, "\n".join(report.errors)
        return report.actions()

    def kill_before(self, phase, **settings):
        """Deploy in another process, which gets SIGKILL just before its swap would enter `phase`."""
        job = json.dumps([self.host_settings, self.system, {**self.settings, **settings}, phase])
        done = subprocess.run([sys.executable, "-m", __name__], input=job, text=True, check=False)
        assert done.returncode == -signal.SIGKILL

    def signals(self, **settings):
        with self.opened(check=True, **settings) as system:
            return {signal.name: signal for signal in system.measure().signals}

    def back_up(self, secrets=False):
        with self.opened() as system:
            return archives.back_up(system, secrets=secrets).path

    def restore(self, archive, **options):
        with self.opened(**options) as system:
            return archives.restore(system, find_archive(self.host, str(archive), system=self.system))

    def container(self, service):
        return self.sandbox.container(f"{self.system.removeprefix('brain_')}.{service}")

    def run(self, service, *command):
        return execute(Engine(Redactor()), self.container(service).id, "run it", *command).strip()


@contextlib.contextmanager
def site_on(new_host, system, **settings):
    sandbox = new_host()
    try:
        with sandbox:
            yield Site(sandbox, system, **settings)
    finally:
        for volume in sandbox.client.volumes.list(filters={"name": sandbox.prefix}):
            volume.remove()


def _deploy_until(host_settings, system, settings, phase):
    save = Swapper._save

    def save_or_die(self, **changes):
        if changes.get("phase") == phase:
            os.kill(os.getpid(), signal.SIGKILL)
        save(self, **changes)

    Swapper._save = save_or_die
    with opened(parse_host(host_settings), Request(), system, {"settings": settings}) as companion:
        print(companion.apply())


if __name__ == "__main__":
    _deploy_until(*json.load(sys.stdin))
