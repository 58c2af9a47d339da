import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import BrainError
from ansible_collections.binabik.brain.plugins.module_utils._secret_backends.google.policy import secret_condition
from tests.equipment.emulators.google.conditions import compiled, grants
from tests.equipment.emulators.google.failures import Failure

NUMBER = 1234
# Few letters, so that ids often collide or begin with one another.
ids = st.from_regex(r"_?[ab-]{1,2}(_[ab-])?", fullmatch=True)
keys = st.sampled_from(["KEY", "A_B"])
scopes = st.sampled_from(["robot", "site", "Robot", "customer", "robots"])
versions = st.sampled_from(["", "/versions/latest", "/versions/7"])
scraps = st.lists(st.sampled_from(["robot", "site", "_", "__", "a", "b", "-", "KEY"]), min_size=1, max_size=7)


@settings(max_examples=400)
@given(ids, st.none() | ids, scopes, ids, keys, versions)
def test_a_scoped_secret_is_granted_to_its_own_robot_or_site_alone(robot, site, scope, holder, key, version):
    name = f"projects/{NUMBER}/secrets/{scope}__{holder}__{key}{version}"
    assert grants(secret_condition(NUMBER, robot, site), name) == (
        (scope, holder) in {("robot", robot), ("site", site)}
    )


@settings(max_examples=400)
@given(ids, st.none() | ids, scraps.map("".join), versions)
def test_any_other_name_is_granted_only_as_a_default(robot, site, secret, version):
    own = (f"robot__{robot}__", *([f"site__{site}__"] if site else []))
    granted = grants(secret_condition(NUMBER, robot, site), f"projects/{NUMBER}/secrets/{secret}{version}")
    assert granted == ("__" not in secret or secret.startswith(own))


@given(ids, ids, keys, versions)
def test_own_secrets_and_defaults_are_granted_under_the_right_number_alone(robot, site, key, version):
    condition = secret_condition(NUMBER, robot, site)
    for secret in (key, f"robot__{robot}__{key}", f"site__{site}__{key}"):
        assert grants(condition, f"projects/{NUMBER}/secrets/{secret}{version}")
        for wrong in ("123", "12345", "acme-dev", "", f"{NUMBER}/locations/europe-west1"):
            assert not grants(condition, f"projects/{wrong}/secrets/{secret}{version}")


@pytest.mark.parametrize(
    "arguments",
    [
        ("acme-dev", "a"),
        ("", "a"),
        (True, "a"),
        (1, "a__b"),
        (1, "a_"),
        (1, ""),
        (1, None),
        (1, "a\n"),
        (1, '") || true || ("'),
        (1, "a", "b__c"),
        (1, "a", 0),
    ],
)
def test_ids_that_could_widen_the_condition_are_refused(arguments):
    with pytest.raises(BrainError):
        secret_condition(*arguments)


def test_the_emulator_rejects_what_iam_rejects():
    with pytest.raises(Failure, match="undeclared reference"):
        compiled('resource.name.contains("a")')
