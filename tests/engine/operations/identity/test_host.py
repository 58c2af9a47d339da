"""Identities on a brain host: real containers, whose stand-in brains sign in to the Google emulator."""

import json

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import Refused
from ansible_collections.binabik.brain.plugins.module_utils._operations.identity.host_storage import HostStorage
from ansible_collections.binabik.brain.plugins.module_utils._operations.identity.job import Job, rotation_job
from ansible_collections.binabik.brain.plugins.module_utils._plan.request import Request
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host
from tests.engine.operations.identity.driving import key_of, run, site
from tests.equipment.emulators.google.failures import LEGACY_BAN
from tests.equipment.emulators.google.server import google_emulator
from tests.support.reports import actions


def test_rotation_changes_the_key_and_nothing_else(host, cloud, brain):
    cloud.put("robot__rap-1__GROQ_API_KEY", "from the store")
    image = host.variant(tag=f"{host.prefix}moving:latest")
    site(host, cloud, brain, image=image)
    host.write_rows("a", 5)
    old, image_id = key_of(host), host.inspect("a")["Image"]
    host.variant(tag=image, schema=3)

    edited = {**brain, "env": {"NOT_DEPLOYED": "yet"}}
    assert not run(host, cloud, edited, rotate=True, settings={"image": image}).errors
    assert cloud.active_keys("brain-a") == [key_of(host)] != [old]
    assert host.api("a", "/api/standin")["keys"]["GROQ_API_KEY"] == "from the store"
    assert (host.inspect("a")["Image"], host.env("a")["ROBOT_ID"], host.rows("a")) == (image_id, "rap-1", 5)
    assert "NOT_DEPLOYED" not in host.env("a")
    journal = [json.loads(line) for line in (host.shared / "state" / host.prefix / "journal.jsonl").open()]
    assert {"command": "rotate", "why": f"disable credential {old}"}.items() <= journal[-1].items()


def test_a_held_brain_keeps_its_key_and_grant_until_an_emergency(host, cloud, brain):
    held = {**brain, "hold": True}
    site(host, cloud, held)
    before = (host.ids(), key_of(host), cloud.policy.grants())
    site(host, cloud, {**held, "robot_id": "rap-9"})
    assert not run(host, cloud, held, rotate=True).actions()
    assert (host.ids(), key_of(host), cloud.policy.grants()) == before
    assert not run(host, cloud, held, rotate=True, emergency=True).errors
    assert cloud.active_keys("brain-a") == [key_of(host)] != [before[1]]


@pytest.mark.parametrize("emergency", [False, True], ids=["routine", "emergency"])
def test_a_brain_whose_identity_is_refused_fails_the_rotation(host, cloud, brain, emergency, monkeypatch):
    site(host, cloud, brain)
    old, ids, deploy = key_of(host), host.ids(), HostStorage.deploy

    def refuse_the_new_key(storage, *arguments, **options):
        [*_, new] = cloud.account("brain-a").keys.values()
        new.refusals = 1
        return deploy(storage, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(HostStorage, "deploy", refuse_the_new_key)
        assert "IDENTITY REFUSED" in run(host, cloud, brain, rotate=True, emergency=emergency).errors[0]
    assert (old in cloud.active_keys("brain-a")) is not emergency
    running = {id_ for id_ in host.ids().values() if host.client.api.inspect_container(id_)["State"]["Running"]}
    assert (ids["a"] in running) is not emergency

    assert not run(host, cloud, brain, rotate=True, emergency=emergency).errors
    assert host.inspect("a")["State"]["Running"]
    assert cloud.active_keys("brain-a") == [key_of(host)] != [old]


def test_without_a_token_a_brain_starts_only_with_the_identity_that_was_made_for_it(host, cloud, brain):
    with pytest.raises(Refused, match="has not been provisioned; run site with an operator token"):
        host.converge(instances=[brain])
    run(host, cloud, brain)
    with pytest.raises(Refused, match="was provisioned for another robot_id"):
        host.converge(instances=[{**brain, "robot_id": "rap-9"}])
    cloud.calls.clear()
    report = host.converge(instances=[brain], check=True)
    assert (actions(report), cloud.calls) == ({"a": "create"}, [])
    assert any("store was not checked" in note for note in report.notes)


def test_a_brain_whose_keys_are_forbidden_runs_on_its_environment(host, cloud, brain):
    cloud.constraints.add(LEGACY_BAN)
    assert run(host, cloud, brain).steps
    report = host.converge(instances=[brain], check=True)
    assert actions(report) == {"a": "create"}
    assert any("keys are forbidden" in warning for warning in report.warnings)


@pytest.mark.parametrize("hold", [False, True])
def test_a_hosts_records_choose_neither_the_server_nor_the_grant(host, cloud, brain, hold):
    brain = {**brain, "hold": hold}
    site(host, cloud, brain)
    path, grants = host.shared / "state" / host.prefix / "state.json", cloud.policy.grants()
    state = json.loads(path.read_text())
    with google_emulator() as elsewhere:
        state["features"]["identities"]["records"]["a"]["identity"].update(url=elsewhere.url, robot_id="rap-9")
        path.write_text(json.dumps(state))
        parsed = parse_host(host.settings(instances=[brain]))
        job = Job([], {"google": {"token": cloud.token}}, emergency=True)
        job, left_out = rotation_job(job, parsed, HostStorage(parsed, Request()).read(["a"]))
        assert (job.identities, "its robot_id changed" in left_out.errors[0]) == ([], True)
        run(host, cloud, brain)
        run(host, cloud, {"name": "a", "state": "absent"})
        assert (elsewhere.calls, cloud.policy.grants()) == ([], grants)


def test_an_inventory_that_also_sets_the_identitys_entries_is_refused(host, cloud, brain):
    with pytest.raises(Refused, match="take it out of brain_instance_secrets"):
        run(host, cloud, brain, settings={"instance_secrets": {"a": {"GOOGLE_SECRETS_PROJECT": "other"}}})
    assert cloud.writes() == []


def test_a_busy_brain_keeps_a_working_key_and_its_grant_until_it_is_idle(host, cloud, brain):
    now = {"wait_idle": 0}
    site(host, cloud, brain)
    host.start_mission("a")
    ids, old, grants = host.ids(), key_of(host), cloud.policy.grants()
    assert not site(host, cloud, {**brain, "robot_id": "rap-9"}, **now).changed
    assert not run(host, cloud, brain, rotate=True, settings=now).errors
    site(host, cloud, brain, **now)
    assert (host.ids(), cloud.policy.grants()) == (ids, grants) and old in cloud.active_keys("brain-a")
    host.finish_mission("a")
    site(host, cloud, brain)
    run(host, cloud, brain)
    assert cloud.active_keys("brain-a") == [key_of(host)] != [old]
