import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.binabik.brain.plugins.module_utils._operations.identity.provider_keys import parse_secrets
from ansible_collections.binabik.brain.plugins.module_utils._settings.identity import identity_conflicts, parse_identity

GOOGLE = {"store": "google", "project": "acme-dev"}
anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)


def parse(name="a", robot_id="rap-1", **more):
    return parse_identity({**GOOGLE, **more}, name=name, robot_id=robot_id)


def conflicts(**settings):
    return [
        str(fault) for fault in identity_conflicts({name: parse(name, **more)[0] for name, more in settings.items()})
    ]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"name": "A_b"}, "choose another with identity.account"),
        ({"name": "x" * 25}, "choose another with identity.account"),
        ({"robot_id": "Rap_1", "robot": True}, "choose another with identity.robot_account"),
        ({"robot_id": "a__b"}, "robot_id: with an identity"),
        ({"site_id": "a_"}, "not end in an underscore"),
        ({"site_id": 7}, "put it in quotes"),
        ({"project": "123456789012"}, "not its number"),
        ({"project": None}, "project: is required"),
        ({"site": "x"}, "did you mean site_id?"),
        ({"url": "http://example.com"}, "http on loopback"),
        ({"impersonator": "allUsers"}, "user:EMAIL"),
        ({"shared": "yes"}, "true or false"),
        ({"store": "vault"}, "google or infisical"),
    ],
)
def test_a_faulty_identity_is_refused_with_the_remedy(settings, expected):
    identity, [fault] = parse(**settings)
    assert identity is None
    assert expected in str(fault)


@given(st.dictionaries(st.sampled_from(["store", "project", "url", "account", "robot", "site_id", "x", 1]), anything))
def test_any_mapping_gives_an_identity_or_faults(raw):
    identity, faults = parse_identity({**GOOGLE, **raw}, name="a", robot_id="r")
    assert (identity is None) == bool(faults)


def test_two_identities_on_one_robot_must_both_be_shared():
    assert len(conflicts(a={}, b={})) == 2
    assert [line[0] for line in conflicts(a={"shared": True}, b={})] == ["b"]
    assert conflicts(a={"shared": True, "robot": True}, b={"shared": True, "robot": True, "account": "brain-c"}) == []
    assert conflicts(a={}, b={"project": "acme-prod"}) == []


def test_an_account_serves_one_principal():
    assert "also the account of a" in conflicts(a={}, b={"robot_id": "rap-2", "account": "brain-a"})[0]
    assert "also the account of a" in conflicts(a={"robot_account": "brain-a"})[0]


def test_a_vm_has_one_account_to_give():
    assert "a VM has one account" in conflicts(a={"credential": "vm"}, b={"credential": "vm", "robot_id": "rap-2"})[0]


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ({"robot": None}, "company: true, which every brain can read"),
        ({"site": "hh"}, "exactly one scope"),
        ({"robot": None, "company": "acme"}, "true or false"),
        ({"robot": "a__b"}, "single underscores"),
        ({"key": "robot__b__KEY"}, "capitals"),
        ({"key": "sk-canary"}, "capitals"),
        ({"sk-canary": None}, "unknown key"),
        ({"value": 1234}, "in quotes"),
        ({"value": " "}, "not empty"),
        ({"value": "x" * 65537}, "64 KiB"),
    ],
)
def test_a_faulty_secret_is_refused_without_being_quoted(entry, expected):
    _, [fault] = parse_secrets([{"key": "KEY", "robot": "a", "value": "sk-canary", **entry}])
    assert expected in str(fault)
    assert "canary" not in str(fault)


def test_secret_ids_follow_their_scope_and_may_not_disagree():
    entries = [{"key": "K", "value": "1", **scope} for scope in ({"robot": "a"}, {"site": "b"}, {"company": True})]
    assert [secret.id for secret in parse_secrets(entries * 2)[0]] == ["robot__a__K", "site__b__K", "K"]
    assert "declared twice" in str(parse_secrets([entries[0], {**entries[0], "value": "2"}])[1][0])


@given(st.dictionaries(st.sampled_from(["key", "value", "robot", "site", "company", "state", 1]), anything))
def test_any_entry_gives_a_secret_or_faults(entry):
    secrets, faults = parse_secrets([{"key": "K", "value": "v", "robot": "a", **entry}])
    assert bool(secrets) != bool(faults)
