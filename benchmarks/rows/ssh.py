"""Every playbook and command, over SSH, with the brains spread over three hosts that each have their own engine."""

import shlex
import tempfile
from pathlib import Path

from tests.equipment.lab.hosts import Lab

from .. import harness
from ..harness import Bench
from ..spread import HOSTS, NEXT_IMAGE, ROBOT, TAG, connection, three_hosts
from ..tour import Fleet, brains, tour


def run(bench: Bench) -> None:
    for size in bench.options.sizes:
        # A socket's path must be short.
        with three_hosts(bench) as lab, tempfile.TemporaryDirectory(prefix="bench") as directory:
            tour(bench, _fleet(lab, Path(directory), size), size)


def _fleet(lab: Lab, directory: Path, size: int) -> Fleet:
    options = ["-oControlMaster=auto", "-oControlPersist=60", f"-oControlPath={directory}/ssh"]
    hosts = {
        name: {
            **connection(lab),
            "brain_bake_time": 0,
            "brain_instances": brains(range(number, size, len(HOSTS)), ROBOT),
        }
        for number, name in enumerate(HOSTS)
    }

    def shell(*command: str) -> str:
        ssh = ["ssh", "-F", lab.directory / "ssh_config", *options]
        return harness.run([*ssh, HOSTS[0], shlex.join(command)], directory)

    shared = "/home/ops/sage/orchestrator/shared"
    return Fleet("ssh", directory, hosts, shell, shared, "brain-", TAG, NEXT_IMAGE, ROBOT)
