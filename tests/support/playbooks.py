"""Run a real playbook against this machine."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple


class Run(NamedTuple):
    rc: int
    output: str


def write_inventory(directory, variables, hosts=None):
    """One local host, `sandbox`, or else those in `hosts`, each with further variables of its own."""
    shared = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable, **variables}
    listed = {name: {**shared, **own} for name, own in (hosts or {"sandbox": {}}).items()}
    path = directory / "inventory.json"
    path.write_text(json.dumps({"brain_hosts": {"hosts": listed}}, default=str))
    return path


def ansible_environment(directory):
    """The caller's environment, without its own Ansible settings and with all scratch files under `directory`."""
    (directory / "ansible.cfg").touch()
    # Without cached bytecode, each of Ansible's many processes compiles its imports again.
    unwanted = ("ANSIBLE_", "PYTHONDONTWRITEBYTECODE")
    return {
        **{name: value for name, value in os.environ.items() if not name.startswith(unwanted)},
        "ANSIBLE_CONFIG": str(directory / "ansible.cfg"),
        "ANSIBLE_HOME": str(directory / ".ansible"),
        "ANSIBLE_REMOTE_TMP": str(directory / ".ansible/remote"),
        "ANSIBLE_NOCOLOR": "true",
    }


def playbook_command(playbook, inventory, *args):
    """`playbook` is the short name of one in the collection, or a Path."""
    target = str(playbook) if isinstance(playbook, Path) else f"binabik.brain.{playbook}"
    return [str(Path(sys.executable).with_name("ansible-playbook")), "-i", str(inventory), target, *args]


def run_playbook(directory, playbook, variables, *args, environ=None):
    return run_with_inventory(directory, playbook, write_inventory(directory, variables), *args, environ=environ)


def run_with_inventory(directory, playbook, inventory, *args, environ=None):
    done = subprocess.run(
        playbook_command(playbook, inventory, *args),
        cwd=directory,
        env={**ansible_environment(directory), **(environ or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    return Run(done.returncode, done.stdout)
