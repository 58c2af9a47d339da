"""A real run of `rotate` dies with all its processes, as in a power cut, and the next one finishes the work."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.engine.operations.identity.driving import key_of, site
from tests.support.playbooks import ansible_environment, playbook_command, write_inventory

# The run dies just before the emulator serves this call, after so many others of its kind. A proof takes three reads.
STEPS = {
    "the key is made and its reply lost": ("CreateServiceAccountKey", 0),
    "the key is saved and not yet proven": ("AccessSecretVersion", 0),
    "the new container is starting": ("AccessSecretVersion", 3),
}


def frozen_tree(pid):
    """Ansible's workers leave its process group. Each is stopped first, so that none can fork or react."""
    found = [pid]
    with contextlib.suppress(ProcessLookupError, FileNotFoundError):
        os.kill(pid, signal.SIGSTOP)
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            found += [each for child in children.read_text().split() for each in frozen_tree(int(child))]
    return found


def rotate_until(host, cloud, variables, method, skipped):
    def kill():
        for pid in frozen_tree(run.pid):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    cloud.script(method, *[None] * skipped, kill)
    command = playbook_command("rotate", write_inventory(host.directory, variables))
    # Ansible refuses a stream that an earlier test's library has made non-blocking.
    with (host.directory / "killed.log").open("w") as log:
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        run = subprocess.Popen(command, env=ansible_environment(host.directory), **streams)
    return run.wait()


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.long
def test_one_more_run_leaves_a_working_key_and_no_spare(host, cloud, brain, step):
    cloud.put("robot__rap-1__GROQ_API_KEY", "from the store")
    site(host, cloud, brain)
    host.write_rows("a", 5)
    old, settings = key_of(host), {"instances": [brain], "operator_token": cloud.token, "rotate": "identities"}

    assert rotate_until(host, cloud, host.variables(**settings), *STEPS[step]) == -signal.SIGKILL
    assert old in cloud.active_keys("brain-a")
    assert len(host.ids()) == (2 if "container" in step else 1), "the run died at another step"

    again = host.playbook("rotate", **settings)
    assert again.rc == 0, again.output
    assert cloud.active_keys("brain-a") == [key_of(host)] != [old]
    assert (list(host.ids()), host.rows("a")) == (["a"], 5)
    assert host.api("a", "/api/standin")["keys"]["GROQ_API_KEY"] == "from the store"
