import json
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import BrainError, Refused
from ansible_collections.binabik.brain.plugins.module_utils._secret_backends.infisical.directory import Ownership
from ansible_collections.binabik.brain.plugins.module_utils._secret_backends.infisical.grants import rules_for
from ansible_collections.binabik.brain.plugins.module_utils._settings.identity import Identity, scope_id_problem
from tests.equipment.emulators.infisical.model import READ, WRITE, permits
from tests.equipment.emulators.infisical.readers import read_with_infisical_python, read_with_infisicalsdk
from tests.support.infisical import ensure, grant_role, identity, provision, store

# infisical-python has no wheel beyond Python 3.12.
READERS = [read_with_infisicalsdk, *([read_with_infisical_python] if sys.version_info < (3, 13) else [])]
OWN = {"robot__rap-1__KEY": "own", "site__hamburg__KEY": "site", "KEY": "default"}
FOREIGN = ["robot__rap-2__KEY", "robot__rap-10__KEY", "site__bremen__KEY", "customer__x__KEY", "Robot__rap-1__KEY"]


def with_privileges(server, plan="free"):
    server.plan, server.project("fleet").legacy_privileges = plan, True


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize(
    ("generation", "plan", "flag"), [("old", "unlicensed", None), ("new", "free", True), ("new", "paid", False)]
)
def test_an_identity_reads_its_own_secrets_and_no_others(server, read, generation, plan, flag):
    server.generation, server.plan, server.project("fleet").legacy_privileges = generation, plan, flag
    for name, value in {**OWN, **dict.fromkeys(FOREIGN, "foreign")}.items():
        server.put("fleet", name, value)
    server.put("fleet", "KEY", "another environment", environment="dev")
    _, credential = provision(server, identity(server, site_id="hamburg"))
    assert read(credential.entries, [*OWN, *FOREIGN]) == {**OWN, **dict.fromkeys(FOREIGN)}
    assert read({**credential.entries, "INFISICAL_ENVIRONMENT": "dev"}, ["KEY"]) == {"KEY": None}


@pytest.mark.parametrize("read", READERS)
def test_a_free_plan_isolates_with_a_project_per_robot(server, read):
    server.plan = "free"
    _, credential = provision(server, identity(server, project="rap-1-keys", isolation="project"))
    server.put("rap-1-keys", "KEY", "own")
    server.put("fleet", "KEY", "foreign")
    assert read(credential.entries, ["KEY"]) == {"KEY": "own"}
    elsewhere = {**credential.entries, "INFISICAL_PROJECT_ID": server.project("fleet").id}
    assert read(elsewhere, ["KEY"]) == {"KEY": None}


_ids = st.text("ab_-", min_size=1, max_size=3).filter(lambda text: not scope_id_problem(text))


@given(_ids, _ids, _ids, st.sampled_from(["robot", "site", "", "Robot"]), st.text("Ka_", min_size=1, max_size=4))
def test_the_rules_grant_own_scopes_and_defaults_only(robot, site, other, scope, key):
    rules = rules_for(Identity("acme", robot, "infisical", "fleet", "brain-acme", site_id=site))
    cases = {
        f"{scope}__{owner}__{key}": (scope, owner) in {("robot", robot), ("site", site)}
        for owner in (robot, site, other)
    }
    for name, expected in {**cases, key: "__" not in key}.items():
        for action in READ + WRITE:
            granted = permits(rules, action, environment="prod", secretPath="/", secretName=name)
            assert granted == (expected and action in READ)
        in_go = permits(rules, "readValue", "go", environment="prod", secretPath="/", secretName=name)
        assert in_go == (expected and (name != key or key.startswith("K")))
        assert not permits(rules, "readValue", environment="prod", secretPath="/team", secretName=name)


@pytest.mark.parametrize("keys", [{}, {"isolation": "privilege"}, {"isolation": "project", "project": "rap-1-keys"}])
def test_check_mode_predicts_the_run_and_a_second_run_writes_nothing(server, keys):
    if keys:
        with_privileges(server)
    wanted = identity(server, **keys)
    (predicted,) = ensure(server, wanted, check=True)
    assert (predicted.id, server.writes) == ("", [])
    assert ensure(server, wanted)[0].changes == predicted.changes != []
    writes = server.writes
    (again,) = ensure(server, wanted)
    assert (again.changes, again.problems, server.writes) == ([], [], writes)


def test_a_project_may_be_named_by_its_id(server):
    ensure(server, identity(server))
    assert ensure(server, identity(server, project=server.project("fleet").id))[0].changes == []


@pytest.mark.parametrize("isolation", ["auto", "privilege", "role"])
def test_a_plan_that_cannot_confine_an_identity_gets_none(server, isolation):
    server.plan = "free"
    with pytest.raises(BrainError, match=r"identity\.isolation: project"):
        ensure(server, identity(server, isolation=isolation))
    assert server.writes == []


def test_an_unannounced_refusal_of_privileges_never_falls_back_to_viewer(server):
    with_privileges(server)
    server.refuses_privileges = True
    with pytest.raises(BrainError, match="It has no access"):
        ensure(server, identity(server))
    assert server.project("fleet").rules_of(server.identity("brain-acme")) == []


@pytest.mark.parametrize("fault", ["lose reply", "lose request"])
@pytest.mark.parametrize("keys", [{}, {"isolation": "privilege"}, {"isolation": "project", "project": "rap-1-keys"}])
def test_any_one_lost_message_leaves_one_complete_identity(server, keys, fault):
    with_privileges(server, "paid")
    server.project("fleet").legacy_privileges = bool(keys)
    for position in range(100):
        own_project = {"project": f"keys-{position}"} if "project" in keys else {}
        wanted = identity(server, f"b{position}", f"rap-{position}", **{**keys, **own_project})
        server.inject(fault, skip=position)
        before = len(server.requests)
        ensure(server, wanted)
        if len(server.requests) - before <= position:
            break
        assert server.identity(wanted.account).auth
        assert ensure(server, wanted)[0].changes == []
        store(server, wanted.project).remove([wanted], owner="lab1", check=False)
    assert 8 < position < 99


def test_two_identities_with_one_name_are_refused(server):
    twins = [server.add_identity("brain-acme"), server.add_identity("brain-acme")]
    with pytest.raises(Refused, match=f"2 identities are named brain-acme.*{twins[1].id}"):
        ensure(server, identity(server))
    assert server.writes == []


def test_of_two_hosts_that_create_one_name_at_once_the_later_withdraws(server):
    theirs = Ownership.of(identity(server), "lab2", server.project("fleet").id).merged_into([])
    server.inject(lambda: server.add_identity("brain-acme", metadata=theirs, created=1), r"POST /api/v1/identities$")
    with pytest.raises(BrainError, match="belongs to lab2"):
        ensure(server, identity(server))
    assert server.identity("brain-acme").metadata == theirs


def test_another_hosts_identity_is_refused_until_it_is_taken_over(server):
    ensure(server, identity(server), owner="lab2")
    server.identity("brain-acme").metadata.append({"key": "cost-centre", "value": "7"})
    for action in (store(server).ensure, store(server).remove):
        with pytest.raises(Refused, match="belongs to lab2"):
            action([identity(server)], owner="lab1", check=False)
    assert ensure(server, identity(server), take_over=["acme"])[0].owner == "lab1"
    assert {"key": "cost-centre", "value": "7"} in server.identity("brain-acme").metadata


def test_a_hand_made_identity_is_refused(server):
    server.add_identity("brain-acme")
    with pytest.raises(Refused, match=r"was not made by binabik\.brain"):
        ensure(server, identity(server))


def test_a_newer_format_is_refused(server):
    server.add_identity("brain-acme", metadata=[{"key": "binabik.format", "value": "2"}])
    with pytest.raises(BrainError, match="newer"):
        ensure(server, identity(server))


def test_two_brains_of_one_robot_need_shared_on_both(server):
    ensure(server, identity(server, "first"), owner="lab2")
    with pytest.raises(Refused, match="brain-first also reads the secrets of robot rap-1"):
        ensure(server, identity(server, "second", shared=True))
    ensure(server, identity(server, "first", shared=True), owner="lab2")
    assert ensure(server, identity(server, "second", shared=True))[0].id


def test_a_robots_own_identity_and_a_replaced_account_are_no_rivals(server):
    brain, robot = ensure(server, *identity(server, robot=True).principals())
    assert (brain.owner, robot.owner) == ("lab1", "its robot")
    assert ensure(server, identity(server, account="renamed"))[0].id


def test_viewer_is_refused_on_a_project_that_others_use(server):
    server.put("fleet", "robot__rap-2__KEY", "foreign", environment="dev")
    with pytest.raises(Refused, match="holds robot__rap-2__KEY"):
        ensure(server, identity(server, isolation="project"))
    ensure(server, identity(server, project="rap-1-keys", isolation="project"))
    for isolation in ("project", "auto"):
        with pytest.raises(Refused, match="also serves brain-acme"):
            ensure(server, identity(server, "beta", "rap-2", project="rap-1-keys", isolation=isolation), owner="lab2")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"project": "flete"}, "has no project flete"),
        ({"project": "abc", "isolation": "project"}, "5 to 36"),
        ({"environment": "prd"}, "did you mean prod"),
    ],
)
def test_a_wrong_setting_is_named_and_nothing_changes(server, keys, message):
    with pytest.raises(Refused, match=message):
        ensure(server, identity(server, **keys))
    assert server.writes == []


def test_the_free_plans_cap_is_named(server):
    with_privileges(server)
    with pytest.raises(BrainError, match=r"identity limit reached.*People count"):
        ensure(server, *(identity(server, f"b{n}", f"rap-{n}") for n in range(5)))


@pytest.mark.parametrize("before", ["project", "privilege", "role"])
@pytest.mark.parametrize("after", ["privilege", "role"])
def test_changed_settings_leave_none_of_the_old_access(server, before, after):
    with_privileges(server, "paid")
    _, credential = provision(server, identity(server, isolation=before, site_id="bremen"))
    wanted = identity(server, isolation=after, site_id="hamburg")
    assert ensure(server, wanted)[0].problems == []
    for site in ("bremen", "hamburg"):
        server.put("fleet", f"site__{site}__KEY", site)
    assert list(read_with_infisicalsdk(credential.entries, ["site__bremen__KEY", "site__hamburg__KEY"]).values()) == [
        None,
        "hamburg",
    ]
    assert len(server.project("fleet").roles) + len(server.project("fleet").privileges) == 1
    assert ensure(server, wanted)[0].changes == []


def test_an_identity_moves_to_another_project_with_its_credential(server):
    _, credential = provision(server)
    (moved,) = ensure(server, identity(server, project="rap-1-keys", isolation="project"))
    assert moved.id not in server.project("fleet").members and not server.project("fleet").roles
    entries = store(server).recognise(moved, credential.entries, "").entries
    assert entries == {**credential.entries, "INFISICAL_PROJECT_ID": server.project("rap-1-keys").id}


def test_other_peoples_grants_are_reported_and_kept(server):
    with_privileges(server, "paid")
    ensure(server, identity(server))
    server.add_project("payroll")
    grant_role(server, "brain-acme", "member", "payroll")
    machine = server.identity("brain-acme")
    temporary = {"role": "viewer", "isTemporary": True, "temporaryRange": "1h"}
    server.project("fleet").members[machine.id].append(temporary)
    machine.role, machine.other_methods = "member", ["token-auth"]
    assert ensure(server, identity(server, isolation="role"))[0].problems == [
        "has the extra role viewer in project fleet",
        "is also in project payroll, as member",
        "has the organisation role member",
        "can also log in by token-auth",
    ]
    assert temporary in server.project("fleet").members[machine.id]


def test_loosened_rules_are_found_and_put_back(server):
    ensure(server, identity(server))
    (role,) = server.project("fleet").roles.values()
    right = json.dumps(role["permissions"])
    del role["permissions"][0]["conditions"]
    writes = server.writes
    assert "site would set the role of brain-acme" in store(server).inspect([identity(server)])[0].problems[0]
    assert server.writes == writes
    ensure(server, identity(server))
    assert json.dumps(role["permissions"]) == right


@pytest.mark.parametrize("lost", [None, "DELETE .*memberships", "DELETE .*roles", "DELETE /api/v1/identities"])
def test_removal_withdraws_the_grant_before_it_deletes(server, lost):
    provision(server)
    assert store(server).remove([identity(server)], owner="lab1", check=True)[0].changes
    if lost:
        server.inject("lose reply", lost)
    store(server).remove([identity(server)], owner="lab1", check=False)
    assert [path.split("/")[-2] for method, path in server.writes if method == "DELETE"] == [
        "identities",
        "roles",
        "identities",
    ]
    assert list(server.identities) == [server.operator.id]
    assert store(server).remove([identity(server)], owner="lab1", check=False)[0].changes == []


def test_more_identities_than_one_page_cost_a_fixed_number_of_reads_each(server):
    wanted = [identity(server, f"b{n}", f"rap-{n}") for n in range(101)]
    ensure(server, *wanted)
    before = len(server.requests)
    assert not any(account.changes for account in ensure(server, *wanted))
    assert len(server.requests) - before <= 6 * len(wanted) + 3


def test_an_older_project_is_found_by_its_24_character_id(server):
    project = server.add_project("older", id="64f1c2a9b3e7d80012ab34cd")
    (account,) = ensure(server, identity(server, project=project.id, isolation="project"))
    assert (account.details["project_id"], len(server.projects)) == (project.id, 2)
    with pytest.raises(Refused, match="has no project"):
        ensure(server, identity(server, "bolt", "rap-2", project="f" * 24, isolation="project"))
