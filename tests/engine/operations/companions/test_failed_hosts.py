"""A brain host's trouble must not keep a playbook from the companions."""

import json
import sys

import pytest

from tests.support.playbooks import run_playbook

# Stands in for ssh to a host that is down.
NO_ROUTE = "#!/bin/sh\necho 'No route to host' >&2\nexit 255\n"


@pytest.mark.parametrize("reachable", [True, False], ids=["broken", "unreachable"])
def test_the_companions_are_reported_and_the_run_still_fails(host, reachable):
    (ssh := host.directory / "ssh").write_text(NO_ROUTE)
    ssh.chmod(0o755)
    host.converge(instances=[])
    common = host.variables(status_fail_on="broken", status_directory=str(host.directory))
    kernel = {**common, "ansible_connection": "local", "ansible_python_interpreter": sys.executable}
    kernel.update(brain_v42_image="brain-v42:1", brain_v42_state="absent")
    (companions := host.directory / "companions.json").write_text(
        json.dumps({"brain_v42_hosts": {"hosts": {"sandbox" if reachable else "other": kernel}}})
    )
    brains = {**common, "brain_instances": [{"name": "never-started", "memory": "none"}]}
    if not reachable:
        brains.update(ansible_connection="ssh", ansible_ssh_executable=str(ssh))

    run = run_playbook(host.directory, "status", brains, "-i", str(companions))
    assert (run.rc, "brain_v42 is alive" in run.output) == (2, True), run.output
    verdict = run.output.partition("PLAY [Report")[2]
    assert ("never-started is broken" if reachable else "No route to host") in verdict
    saved = json.loads((host.directory / "sandbox.json").read_text())
    assert saved["verdict"] == ("broken" if reachable else "unreachable")


def test_the_companions_backup_is_tried_although_every_brain_host_is_down(host):
    (ssh := host.directory / "ssh").write_text(NO_ROUTE)
    ssh.chmod(0o755)
    kernel = {**host.variables(), "ansible_connection": "local", "ansible_python_interpreter": sys.executable}
    kernel.update(brain_v42_image="brain-v42:1", brain_v42_state="absent")
    (companions := host.directory / "companions.json").write_text(
        json.dumps({"brain_v42_hosts": {"hosts": {"other": kernel}}})
    )
    brains = {**host.variables(), "ansible_connection": "ssh", "ansible_ssh_executable": str(ssh)}
    run = run_playbook(host.directory, "backup", brains, "-i", str(companions))
    assert (run.rc, "TASK [Back up brain-v42]" in run.output) == (2, True), run.output
    assert "No route to host" in run.output.partition("PLAY [Report")[2]
