"""Accounts and their grant, through Google's SDKs against the emulator."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography.hazmat.primitives import serialization
from google.api_core.exceptions import PermissionDenied

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import BrainError, Refused
from ansible_collections.binabik.brain.plugins.module_utils._secret_backends.google.policy import (
    ACCESSOR,
    secret_condition,
)
from ansible_collections.binabik.brain.plugins.module_utils._secret_backends.google.store import GoogleStore
from ansible_collections.binabik.brain.plugins.module_utils._secret_backends.interface import Location
from tests.equipment.emulators.google import failures
from tests.equipment.emulators.google.cloud import LOSE_REPLY
from tests.equipment.emulators.google.failures import Failure
from tests.equipment.emulators.google.fixtures import google_store, identity, read_secret


def ensure(store, *identities, owner="lab1", check=False, **more):
    return store.ensure(identities, owner=owner, check=check, **more)


def grant(cloud, name, robot_id=None, site_id=None):
    condition = secret_condition(cloud.number, robot_id or f"rap-{name}", site_id)
    return ACCESSOR, f"serviceAccount:{cloud.email(f'brain-{name}')}", condition


def test_a_brain_reads_its_own_secrets_and_the_defaults_and_is_denied_anothers(cloud, store):
    for secret in ("robot__rap-a__KEY", "robot__rap-b__KEY", "site__hh__KEY", "site__ber__KEY", "KEY"):
        cloud.put(secret, f"value of {secret}")
    a, _ = ensure(store, identity(cloud, "a", site_id="hh"), identity(cloud, "b", site_id="ber"))
    key = store.mint(a).file
    for secret in ("robot__rap-a__KEY", "site__hh__KEY", "KEY"):
        assert read_secret(cloud, key, secret) == f"value of {secret}"
    for secret in ("robot__rap-b__KEY", "site__ber__KEY"):
        with pytest.raises(PermissionDenied):
            read_secret(cloud, key, secret)


def test_fifty_identities_take_one_policy_write_and_then_only_reads(cloud, store):
    for number in range(120):
        cloud.add_account(f"foreign-{number}")
    identities = [identity(cloud, f"n{number}") for number in range(50)]
    ensure(store, *identities)
    assert cloud.calls.count("SetIamPolicy") == cloud.calls.count("GetIamPolicy") == 1
    cloud.calls.clear()
    assert not any(account.changes for account in ensure(google_store(cloud), *identities))
    assert cloud.writes() == []
    assert len(cloud.calls) == 50 + 4


def test_check_mode_names_the_changes_that_the_real_run_makes(cloud, store):
    [planned] = ensure(store, identity(cloud, "a"), check=True)
    assert cloud.writes() == []
    assert planned.changes == ensure(store, identity(cloud, "a"))[0].changes != []


def test_a_young_account_that_reads_as_denied_or_missing_is_made_once(cloud, store):
    cloud.script("CreateServiceAccount", LOSE_REPLY)
    cloud.script("GetServiceAccount", failures.denied("get"), Failure("NOT_FOUND"), None, Failure("NOT_FOUND"))
    cloud.script("CreateServiceAccountKey", failures.denied("create"), Failure("NOT_FOUND"))
    store.mint(*ensure(store, identity(cloud, "a")))
    assert list(cloud.accounts) == [cloud.email("brain-a")]
    assert len(cloud.active_keys("brain-a")) == 1


def test_a_lasting_denial_still_fails(cloud, store):
    cloud.script("CreateServiceAccount", LOSE_REPLY)
    cloud.script("GetServiceAccount", *[failures.denied("iam.serviceAccounts.get")] * 100)
    with pytest.raises(BrainError, match=r"iam\.serviceAccounts\.get"):
        ensure(store, identity(cloud, "a"))


def test_binding_waits_for_its_own_account_and_for_no_other(cloud, store):
    cloud.account_lag = 4
    ensure(store, identity(cloud, "a"))
    assert cloud.policy.grants() == {grant(cloud, "a")}
    cloud.account_lag = cloud.waited = 0
    cloud.policy.bind("roles/viewer", f"serviceAccount:{cloud.email('old-brain-b')}")
    with pytest.raises(BrainError, match=r"old-brain-b.* does not exist"):
        ensure(store, identity(cloud, "b"))
    assert cloud.waited == 0


def test_twenty_hosts_and_a_foreign_writer_lose_no_binding(cloud):
    members = [f"user:admin{number}@example.com" for number in range(12)]
    cloud.script(
        "SetIamPolicy", *[lambda member=member: cloud.policy.bind("roles/viewer", member) for member in members]
    )
    names = [f"n{number}" for number in range(20)]
    with ThreadPoolExecutor(20) as pool:
        list(pool.map(lambda name: ensure(google_store(cloud), identity(cloud, name), owner=name), names))
    foreign = {("roles/viewer", member, "") for member in members}
    assert cloud.policy.grants() == foreign | {grant(cloud, name) for name in names}


@pytest.mark.parametrize("expression", ["", 'resource.name.endsWith("x")'], ids=["version 1", "version 3"])
def test_foreign_bindings_and_audit_settings_outlive_an_identity(cloud, store, expression):
    cloud.policy.bind(ACCESSOR, "user:admin@example.com", expression=expression)
    cloud.policy.policy.audit_configs.add(service="allServices")
    before = cloud.policy.grants()
    ensure(store, identity(cloud, "a"))
    assert cloud.policy.grants() == before | {grant(cloud, "a")}
    store.remove([identity(cloud, "a")], owner="lab1", check=False)
    assert cloud.policy.grants() == before
    assert cloud.policy.policy.audit_configs[0].service == "allServices"


def test_removal_unbinds_first_and_leaves_the_other_members_of_the_binding(cloud, store):
    brain, robot = identity(cloud, "a", robot=True).principals()
    ensure(store, brain, robot)
    [binding] = cloud.policy.policy.bindings
    binding.members.append("user:admin@example.com")
    cloud.calls.clear()
    assert store.remove([brain], owner="lab1", check=True)[0].changes
    store.remove([brain], owner="lab1", check=False)
    assert cloud.writes() == ["SetIamPolicy", "DeleteServiceAccount"]
    remaining = {member for _, member, _ in cloud.policy.grants()}
    assert remaining == {"user:admin@example.com", f"serviceAccount:{cloud.email('robot-rap-a')}"}
    assert not store.remove([brain], owner="lab1", check=False)[0].changes


def test_a_changed_scope_replaces_the_grant_in_one_write_and_other_grants_are_reported(cloud, store):
    ensure(store, identity(cloud, "a", site_id="hh"))
    extra = ("roles/owner", grant(cloud, "a")[1], "")
    cloud.policy.bind(*extra[:2])
    cloud.calls.clear()
    [account] = ensure(store, identity(cloud, "a", "rap-9"))
    assert cloud.calls.count("SetIamPolicy") == 1
    assert cloud.policy.grants() == {grant(cloud, "a", "rap-9"), extra}
    assert account.problems == ["also holds roles/owner on the project"]


def test_an_account_deleted_behind_our_back_is_made_again_without_its_ghost(cloud, store):
    ensure(store, identity(cloud, "a"))
    cloud.delete_account(cloud.email("brain-a"))
    ensure(store, identity(cloud, "a"))
    assert cloud.policy.grants() == {grant(cloud, "a")}


def test_the_old_tools_account_is_claimed_only_by_the_host_that_has_its_key(cloud, store):
    cloud.add_account("brain-a")
    loose = 'resource.name.startsWith("x/robot__rap-a__") || !resource.name.startsWith("x/robot__")'
    cloud.policy.bind(ACCESSOR, grant(cloud, "a")[1], expression=loose)
    with pytest.raises(Refused, match="records no owner"):
        ensure(store, identity(cloud, "a"))
    ensure(store, identity(cloud, "a"), held=["a"])
    assert cloud.policy.grants() == {grant(cloud, "a")}


def test_an_account_claimed_by_two_hosts_is_refused_before_any_change(cloud, store):
    ensure(store, identity(cloud, "a"))
    cloud.calls.clear()
    with pytest.raises(Refused, match="belongs to lab1, and this is lab2"):
        ensure(store, identity(cloud, "b"), identity(cloud, "a"), owner="lab2", held=["a"])
    with pytest.raises(Refused, match="belongs to lab1"):
        store.remove([identity(cloud, "a")], owner="lab2", check=False)
    assert cloud.writes() == []
    assert ensure(store, identity(cloud, "a"), owner="lab2", take_over=["a"])[0].owner == "lab2"


def test_the_loser_of_a_race_for_an_account_gets_no_grant(cloud, store):
    ensure(store, identity(cloud, "a"))
    cloud.account("brain-a").misses = 1
    with pytest.raises(BrainError, match="belongs to lab1"):
        ensure(store, identity(cloud, "a", "rap-9"), owner="lab2")
    assert cloud.policy.grants() == {grant(cloud, "a")}


@pytest.mark.parametrize(("first", "second"), [(False, False), (True, False), (False, True)])
def test_a_second_identity_on_one_robot_needs_both_to_be_shared(cloud, store, first, second):
    ensure(store, identity(cloud, "a", "rap-1", shared=first))
    with pytest.raises(Refused, match="already reads the secrets of robot rap-1"):
        ensure(store, identity(cloud, "b", "rap-1", shared=second), owner="lab2")
    ensure(store, identity(cloud, "a", "rap-1", shared=True))
    ensure(store, identity(cloud, "b", "rap-1", shared=True), owner="lab2")
    assert cloud.policy.grants() == {grant(cloud, "a", "rap-1"), grant(cloud, "b", "rap-1")}


def test_the_per_minute_quota_is_waited_out(cloud, store):
    cloud.accounts_per_minute = 5
    ensure(store, *(identity(cloud, f"n{number}") for number in range(12)))
    assert len(cloud.accounts) == 12
    assert cloud.waited >= 60


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        (lambda cloud: setattr(cloud, "most_accounts", 0), "Maximum number of service accounts"),
        (lambda cloud: setattr(cloud.policy, "most_members", 0), "larger than the maximum allowed size"),
        (lambda cloud: cloud.constraints.add(failures.ACCOUNT_BAN), "iam.disableServiceAccountCreation"),
        (lambda cloud: setattr(cloud, "token", "another"), "lasts about an hour"),
    ],
)
def test_a_hard_limit_is_named_at_once(cloud, store, limit, message):
    limit(cloud)
    with pytest.raises(BrainError, match=message):
        ensure(store, identity(cloud, "a"))
    assert cloud.waited == 0


@pytest.mark.parametrize("token", ["", " \n", "two\nlines"])
def test_no_client_is_made_without_a_token(cloud, token):
    with pytest.raises(BrainError, match="operator's token"):
        GoogleStore(Location("google", cloud.project, cloud.url), {"token": token})


def test_a_pasted_token_and_a_quota_project_arrive(cloud):
    location = Location("google", cloud.project, cloud.url, quota_project="billing-1")
    ensure(GoogleStore(location, {"token": f"{cloud.token}\n"}), identity(cloud, "a"))
    assert cloud.quota_projects == {"billing-1"}


def test_inspection_and_probes_find_each_kind_of_excess(cloud, store):
    a, b = identity(cloud, "a"), identity(cloud, "b")
    account, _ = ensure(store, a, b)
    key, member = store.mint(account), grant(cloud, "a")[1]

    def allowed():
        return {probe.action for probe in store.probe(account, key, [b]) if probe.allowed is not False}

    assert (store.inspect([a])[0].problems, allowed()) == ([], {"read own"})
    cloud.put("robot__rap-b__KEY", "b's")
    cloud.secrets["robot__rap-b__KEY"].policy.bind(ACCESSOR, member)
    cloud.account("brain-a").policy.bind("roles/iam.serviceAccountKeyAdmin", "user:x@example.com")
    cloud.policy.bind("roles/secretmanager.admin", member)
    assert len(store.inspect([a])[0].problems) == 3
    assert allowed() == {"read own", "read other", "list", "write"}
    assert [len(secret.versions) for secret in cloud.secrets.values()] == [1]


def test_probes_do_not_grow_with_the_fleet_and_still_find_a_loose_prefix(cloud, store):
    [account] = ensure(store, identity(cloud, "a", "rap-7"))
    loose = f'resource.name.startsWith("projects/{cloud.number}/secrets/robot__rap-7")'
    cloud.policy.bind(ACCESSOR, grant(cloud, "a")[1], expression=loose)
    probes = store.probe(account, store.mint(account), [identity(cloud, f"n{n}", f"rap-{n}") for n in range(200)])
    assert len(probes) == 8
    assert any(probe.allowed for probe in probes if probe.action == "read other")


def test_a_key_is_waited_for_aloud_but_not_while_the_api_is_off(cloud, store, caplog):
    [account] = ensure(store, identity(cloud, "a"))
    credential = store.mint(account)
    cloud.script("AccessSecretVersion", failures.api_disabled())
    with pytest.raises(BrainError, match="it is disabled"):
        store.prove(account, credential, fresh=True)
    assert cloud.waited == 0
    cloud.policy_lag = 6
    store.prove(account, credential, fresh=True)
    assert "Waiting for a new key or grant to spread through Google" in caplog.text


def test_a_good_key_is_recognised_with_the_cryptography_of_debian_12(cloud, store, monkeypatch):
    [account] = ensure(store, identity(cloud, "a"))
    key, load = store.mint(account), serialization.load_pem_private_key
    monkeypatch.setattr("cryptography.__version__", "38.0.4")
    monkeypatch.setattr(
        serialization, "load_pem_private_key", lambda data, password, backend=None: load(data, password)
    )
    assert store.recognise(account, key.entries, key.file) == key


def test_a_403_for_a_key_means_gone_only_if_it_is_not_listed(cloud, store):
    [account] = ensure(store, identity(cloud, "a"))
    key, cloud.missing_key_code = store.mint(account), "PERMISSION_DENIED"
    cloud.script("DisableServiceAccountKey", failures.denied("iam.serviceAccountKeys.disable"))
    with pytest.raises(BrainError, match="PERMISSION_DENIED"):
        store.disable(account, key.id)
    cloud.account("brain-a").keys.clear()
    store.disable(account, key.id)
    store.delete(account, key.id)


@pytest.mark.parametrize("stored", [[], ["robot__rap-a__KEY"]], ids=["empty project", "own secret"])
def test_a_key_is_proven_where_a_missing_secret_is_a_403(cloud, store, stored):
    cloud.conditions_cover_missing_secrets = False
    for name in stored:
        cloud.put(name, "value")
    [account] = ensure(store, identity(cloud, "a"))
    key = store.mint(account)
    for fresh in (True, False):
        store.prove(account, key, fresh=fresh)
    assert list(cloud.secrets) == stored
    own = [probe.allowed for probe in google_store(cloud).probe(account, key, []) if probe.action == "read own"]
    assert own == [True if stored else None]


def test_where_a_missing_secret_is_a_403_the_probes_still_find_a_loose_grant(cloud, store):
    cloud.conditions_cover_missing_secrets = False
    [account] = ensure(store, identity(cloud, "a"))
    for name in ("robot__rap-a__KEY", "robot__other-host__KEY"):
        cloud.put(name, "value")
    cloud.policy.bind("roles/secretmanager.admin", grant(cloud, "a")[1], expression='resource.name.startsWith("p")')
    allowed = {probe.action for probe in store.probe(account, store.mint(account), []) if probe.allowed}
    assert allowed >= {"read own", "read other", "write"}


@pytest.mark.parametrize("ours_works", [True, False])
def test_the_old_tools_grant_comes_back_if_ours_does_not_work(cloud, store, ours_works):
    cloud.add_account("brain-a")
    old = f'resource.name.startsWith("projects/{cloud.number}/secrets/robot__rap-a__")'
    cloud.policy.bind(ACCESSOR, grant(cloud, "a")[1], expression=old, title="the old tool")
    before, cloud.honours = cloud.policy.grants(), lambda expression: ours_works or expression == old
    [account] = ensure(store, identity(cloud, "a"), held=["a"])
    key = store.recognise(account, {}, cloud.add_key("brain-a"))
    if ours_works:
        store.prove(account, key, fresh=True)
    else:
        with pytest.raises(BrainError, match="earlier grant was put back"):
            store.prove(account, key, fresh=True)
    assert (cloud.policy.grants(), cloud.secrets) == ({grant(cloud, "a")} if ours_works else before, {})


def test_going_past_googles_advice_on_conditions_is_pointed_out(cloud, store):
    for number in range(100):
        cloud.policy.bind(ACCESSOR, "user:x@example.com", expression=f'resource.name == "{number}"')
    assert "101 conditional bindings" in ensure(store, identity(cloud, "a"))[0].problems[0]
