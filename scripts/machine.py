"""Give this machine a Docker engine and other packages where it lacks them, through the `host` role."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import docker

ROOT = Path(__file__).resolve().parent.parent


def engine_answers() -> bool:
    try:
        client = docker.from_env()
        client.ping()
        client.close()
    except (docker.errors.DockerException, OSError):
        return False
    return True


def playbook(*arguments: str | Path, on_progress: Callable[[str], None] | None = None) -> bool:
    """Run a playbook on the terminal, and say whether it passed. `on_progress` sees each line of its progress."""
    settings = {
        "ANSIBLE_PIPELINING": "true",
        "ANSIBLE_DISPLAY_SKIPPED_HOSTS": "false",
        "ANSIBLE_CALLBACK_RESULT_FORMAT": "yaml",
    }
    command = [Path(sys.executable).with_name("ansible-playbook"), *arguments]
    stderr = subprocess.PIPE if on_progress else None
    with subprocess.Popen(command, cwd=ROOT, env={**settings, **os.environ}, stderr=stderr, text=True) as process:
        while on_progress and process.stderr and (line := process.stderr.readline()):
            print(line, end="", file=sys.stderr, flush=True)
            on_progress(line)
    return process.returncode == 0


def prepare() -> bool:
    """Whether an engine answers, after installing and starting one if none did."""
    if engine_answers():
        return True
    if host := os.environ.get("DOCKER_HOST"):
        print(f"No Docker engine answers at DOCKER_HOST={host}. Start it, or unset DOCKER_HOST.", flush=True)
        return False
    print("No Docker engine answers. Installing and starting one with the role binabik.brain.host.", flush=True)
    _run_role([])
    return engine_answers()


def install(packages: Sequence[str]) -> None:
    """Try to install packages. Whatever needs one that is still missing says so itself."""
    if packages:
        print(f"Installing {', '.join(packages)} with the role binabik.brain.host.", flush=True)
        _run_role(packages)


def _run_role(packages: Sequence[str]) -> None:
    variables = json.dumps({"host_packages": list(packages)})
    playbook("--inventory", "localhost,", "--extra-vars", variables, *_sudo_options(), "scripts/machine.yml")


def _sudo_options() -> list[str]:
    if os.geteuid() == 0 or not shutil.which("sudo") or not sys.stdin.isatty():
        return []
    # -k: Ansible's sudo runs off this terminal, where a password typed earlier does not count.
    free = subprocess.run(["sudo", "-k", "-n", "true"], capture_output=True, check=False).returncode == 0
    return [] if free else ["--ask-become-pass"]


if __name__ == "__main__":
    sys.exit(0 if prepare() else "A Docker engine is needed, and none could be started.")
