"""Every playbook and command, over SSH, with the brains spread over three hosts that each have their own engine."""

import shlex
import shutil
import tempfile
from pathlib import Path

from tests.lab.hosts import Host, Lab

from .. import harness
from ..harness import Bench
from ..tour import Fleet, brains, tour

_HOSTS = ("host1", "host2", "host3")
_ROBOT, _TAG, _NEXT = "rap-1", "binabik-brain:latest", "binabik-brain:next"
_IMAGES = {
    _TAG: {"standin": "brain", "env": {"STANDIN_DRAIN": "1"}},
    _NEXT: {"standin": "brain", "env": {"STANDIN_DRAIN": "1", "BUILD": "next"}},
    "binabik-brain-memory:latest": {"standin": "memory"},
}


def run(bench: Bench) -> None:
    if not shutil.which("mmdebstrap"):
        bench.note("the ssh row is missing: it builds its hosts with mmdebstrap, which `make test` installs")
        return
    for size in bench.options.sizes:
        lab = Lab(bench.client, "bench")
        try:
            lab.destroy()
            lab.create([Host(name, images=_IMAGES, robots=[_ROBOT]) for name in _HOSTS])
            # A socket's path must be short.
            with tempfile.TemporaryDirectory(prefix="bench") as directory:
                tour(bench, _fleet(lab, Path(directory), size), size)
        finally:
            lab.destroy()


def _fleet(lab: Lab, directory: Path, size: int) -> Fleet:
    options = ["-F", str(lab.directory / "ssh_config")]
    shared_connection = ["-oControlMaster=auto", "-oControlPersist=60", f"-oControlPath={directory}/ssh"]
    hosts = {
        name: {
            "ansible_ssh_common_args": shlex.join(options),
            "ansible_python_interpreter": "/usr/bin/python3",
            "brain_instances": brains(range(number, size, len(_HOSTS)), _ROBOT),
        }
        for number, name in enumerate(_HOSTS)
    }

    def shell(*command: str) -> str:
        return harness.run(["ssh", *options, *shared_connection, _HOSTS[0], shlex.join(command)], directory)

    return Fleet("ssh", directory, hosts, shell, "/home/ops/sage/orchestrator/shared", "brain-", _TAG, _NEXT, _ROBOT)
