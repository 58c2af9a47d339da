"""A variable that a run would ignore is refused, and people's own keep working. No run gets as far as a host."""

import json
import re

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._settings.variables import known_variables
from ansible_collections.binabik.brain.plugins.plugin_utils._ignored import ignored_arguments, misspelt
from tests.support.playbooks import run_playbook, run_with_inventory
from tests.unit.project.test_manual import blocks

OURS = [name for name in known_variables() if name.startswith("brain_")]
# It fails the validation, so that a run lists its other faults and stops.
STOP = {"brain_port_base": 0}


def faults(run):
    assert run.rc == 2, run.output
    return [line for line in run.output.splitlines() if line.startswith("- ") and "brain_port_base" not in line]


def test_two_swapped_letters_in_any_variable_are_found():
    slips = {f"{name[:-2]}{name[-1]}{name[-2]}" for name in OURS} - set(OURS)
    assert {fault.key for fault in misspelt(slips)} == slips
    assert {fault.key for fault in ignored_arguments(slips, [], {"site"})} == slips
    assert not list(misspelt(OURS))


def test_peoples_own_names_pass_in_an_inventory():
    own = "version tag registry owner ports domain secrets common defaults memory_image team hosts_file backup_host"
    assert not list(misspelt(f"brain_{name}" for name in own.split()))


@pytest.mark.parametrize(
    ("typed", "files", "playbooks", "refused"),
    [
        ("brain_rotate_emergency brain_only", [], "site", "brain_rotate_emergency"),
        ("brain_rotate_emergency", [], "site rotate", ""),
        (
            "brain_dry_run brian_only only brain-only version ansible_user",
            [],
            "site",
            "brain_dry_run brian_only only brain-only",
        ),
        ("", ["brain_rotate_provider_keys"], "site", "brain_rotate_provider_keys"),
        ("", ["brain_secret_env brain_operator_token brain_mine"], "status", ""),
    ],
)
def test_arguments_that_a_run_would_ignore(typed, files, playbooks, refused):
    found = ignored_arguments(typed.split(), [names.split() for names in files], set(playbooks.split()))
    assert [fault.key for fault in found] == refused.split()


def test_no_command_in_the_manual_is_refused():
    lines = [line for _, text in blocks("sh") for line in text.replace("\\\n", "").splitlines()]
    commands = [found for line in lines if (found := re.search(r"binabik\.brain\.(\w+) ([^#]*)", line))]
    refused = [ignored_arguments(re.findall(r"\bbrain_\w+(?==)", each[2]), [], {each[1]}) for each in commands]
    assert len(commands) > 10 and [str(fault) for found in refused for fault in found] == []


@pytest.mark.every_core
def test_a_run_refuses_what_it_would_ignore_and_keeps_helpers(tmp_path):
    helpers = {"brain_images": {"2": "brain:2"}, "brain_image": "{{ brain_images[brain_version] }}", "brain_note": "x"}
    arguments = ["-e", "brain_onyl=a brain_version=2", "-e", json.dumps({"brain_rotate_emergency": True})]
    (tmp_path / "status.yml").write_text("brain_status_format: json")
    arguments += ["-e", "@status.yml"]
    run = run_playbook(tmp_path, "restore", {**STOP, **helpers, "brain_backup_secret": True}, *arguments)
    assert faults(run) == [
        "- brain_onyl: unknown variable; did you mean brain_only?",
        "- brain_rotate_emergency: is for rotate, and restore would ignore it; leave it out",
        "- brain_status_format: is for status, and restore would ignore it; leave it out",
        "- sandbox: brain_backup_secret: unknown variable; did you mean brain_backup_secrets?",
    ]


def test_a_playbook_of_ones_own_may_take_any_variable(tmp_path):
    (mine := tmp_path / "mine.yml").write_text("- import_playbook: binabik.brain.site\n")
    assert faults(run_playbook(tmp_path, mine, STOP, "-e", "brain_backup_secrets=true brain_ticket=7")) == []


def test_site_can_list_its_hosts(tmp_path):
    assert run_playbook(tmp_path, "site", {}, "--list-hosts").rc == 0


def test_json_in_an_ini_inventory_is_read(tmp_path):
    (inventory := tmp_path / "hosts.ini").write_text("""
[brain_hosts]
good brain_instances='[{"name": "a", "hold": true, "port": 0}]'
bad brain_instances='[{"name": "a", "hold": true,}]'
[brain_hosts:vars]
ansible_connection=local
brain_memory={"serve": false}
""")
    good, bad = faults(run_with_inventory(tmp_path, "site", inventory))
    assert good.startswith("- good/a: port: must be") and bad.startswith(
        "- bad: brain_instances: is text that is not valid"
    )
