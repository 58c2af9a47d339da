"""The Google modules, the filter and the checks of `rotate`, through real playbooks. None needs Docker."""

import json

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import Refused
from ansible_collections.binabik.brain.plugins.module_utils._operations.identity.standalone import converge_identities
from ansible_collections.binabik.brain.plugins.module_utils._secret_backends.google.policy import secret_condition
from tests.equipment.emulators.google import failures
from tests.equipment.emulators.google.fixtures import identity_settings, key_material, read_secret
from tests.support.playbooks import run_playbook


def test_the_modules_and_the_filter_agree_and_show_no_secret(cloud, tmp_path):
    place = {"project": cloud.project, "url": cloud.url}
    identities = [
        {"name": "a1", "robot_id": "rap-1", "site_id": "hh"},
        {"name": "rap-1", "kind": "robot", "site_id": "hh"},
    ]
    identity = {"binabik.brain.google_identity": {**place, "key_dir": str(tmp_path / "keys"), "identities": identities}}
    values = [{"key": "KEY", "robot": "rap-1", "value": "sk-canary"}, {"key": "SHORT", "company": True, "value": "1"}]
    secret = {"binabik.brain.google_secret": {**place, "secrets": "{{ provider_keys }}"}}
    condition = f"{{{{ {cloud.number} | binabik.brain.secret_condition('rap-1', site_id='hh') }}}}"
    checks = ["not second.changed", "planned.changes == written.changes", "'rap-1' in written.changes[0]"]
    tasks = [
        identity,
        {**identity, "register": "second"},
        {**secret, "check_mode": True, "register": "planned"},
        {**secret, "register": "written"},
        {"ansible.builtin.assert": {"that": [*checks, "condition == bound"]}, "vars": {"condition": condition}},
    ]
    (playbook := tmp_path / "play.yml").write_text(
        json.dumps([{"hosts": "all", "gather_facts": False, "tasks": tasks}])
    )
    bound = secret_condition(cloud.number, "rap-1", "hh")
    variables = {"provider_keys": values, "bound": bound}
    run = run_playbook(tmp_path, playbook, variables, "-vvv", "--diff", environ={"BINABIK_OPERATOR_TOKEN": cloud.token})
    assert run.rc == 0, run.output[-4000:]
    assert not [secret for secret in (*key_material(cloud), "sk-canary") if secret in run.output]
    assert sorted(cloud.accounts) == [cloud.email("brain-a1"), cloud.email("robot-rap-1")]
    assert {expression for _, _, expression in cloud.policy.grants()} == {bound}
    keys = list(tmp_path.glob("keys/keys/*/*.json"))
    assert [read_secret(cloud, key.read_text(), "robot__rap-1__KEY") for key in keys] == ["sk-canary"] * 2


def test_a_playbook_says_what_it_is_waiting_for(cloud, tmp_path):
    cloud.script("CreateSecret", failures.exhausted("Quota exceeded.", seconds=1))
    key = {"key": "KEY", "company": True, "value": "new", **identity_settings(cloud)}
    variables = {"brain_rotate": "provider_keys", "brain_rotate_provider_keys": [key]}
    play = {"hosts": "all", "gather_facts": False, "tasks": [{"binabik.brain.brain_rotation": {"write": True}}]}
    (playbook := tmp_path / "play.yml").write_text(json.dumps([play]))
    run = run_playbook(tmp_path, playbook, variables, environ={"BINABIK_OPERATOR_TOKEN": cloud.token})
    assert "\nWaiting for Google's per-minute quota.\n" in run.output, run.output
    assert cloud.value("KEY") == "new"


def options(identities, **more):
    return {"identities": identities, "key_dir": None, "owner": "lab1", "take_over": [], "rotate": False, **more}


def test_without_a_directory_there_are_accounts_and_no_keys(cloud):
    def converge(state):
        given = options([{"name": "a", "state": state}])
        return converge_identities(identity_settings(cloud), {"token": cloud.token}, given, False)

    assert converge("present").identities == {"a": {"account": cloud.email("brain-a")}}
    assert cloud.active_keys("brain-a") == []
    assert [converge("absent").changed for _ in range(2)] == [True, False]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (options([{"name": "../a"}]), "needs a name"),
        (options([{"name": "a"}, {"name": "a"}]), "listed twice"),
        (options([{"name": "a", "robot_id": "r"}, {"name": "b", "robot_id": "r"}]), "identity.shared"),
        (options([{"name": "a", "project": "other-dev"}]), "option of the module"),
        (options([{"name": "a"}], owner=None), "or owner is required"),
        (options([{"name": "a"}], rotate=True), "needed to rotate"),
    ],
)
def test_a_faulty_list_is_refused_before_any_call(cloud, given, expected):
    with pytest.raises(Refused, match=expected):
        converge_identities(identity_settings(cloud), {"token": cloud.token}, given, False)
    assert cloud.calls == []


def test_rotate_reports_all_faults_of_a_request_at_once(tmp_path):
    run = run_playbook(
        tmp_path,
        "rotate",
        {"brain_rotate": "identity,provider_keys,agentibrain_secrets", "brain_rotate_older_than": 90},
    )
    assert run.rc == 2
    for expected in (
        "did you mean identities?",
        "brain_rotate_provider_keys: is required",
        "identities alone",
        "no host is in",
    ):
        assert expected in run.output
