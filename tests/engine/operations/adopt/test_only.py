"""`brain_only` may name any host's container, and nothing else."""

import json
import subprocess
import sys

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._state.records import load_state
from tests.support.old_brainctl import OldBrainctl
from tests.support.playbooks import ansible_environment, playbook_command


@pytest.mark.every_core
def test_a_name_that_no_host_has_is_refused_before_anything_is_adopted(host, new_host, robot):
    with new_host() as other:
        hosts = {"main": host, "lab": other}
        for name, each in hosts.items():
            OldBrainctl(each).up(name, robot=robot, env={"ROBOT_ID": name})
        local = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable}
        variables = {f"of-{name}": {**local, **each.variables()} for name, each in hosts.items()}
        (inventory := host.directory / "two.json").write_text(json.dumps({"brain_hosts": {"hosts": variables}}))

        def adopt(only):
            command = playbook_command("adopt", inventory, "-e", f"brain_only={only}")
            return subprocess.run(
                command, env=ansible_environment(host.directory), input="", capture_output=True, text=True
            )

        def adopted():
            states = (load_state(each.shared / "state" / each.prefix / "state.json") for each in hosts.values())
            return [name for state in states for name in state.instances]

        refused = adopt("main,labb")
        assert refused.returncode == 2, refused.stdout
        assert "brain_only: no host in this run has labb; did you mean lab?" in refused.stdout
        assert (adopted(), (host.directory / "host_vars").exists()) == ([], False)
        done = adopt("lab")
        assert done.returncode == 0, done.stdout
        assert adopted() == ["lab"]
