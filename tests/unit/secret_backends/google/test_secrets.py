"""Provider keys in Secret Manager, through Google's SDK against the emulator."""

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import BrainError, Refused
from ansible_collections.binabik.brain.plugins.module_utils._secret_backends.google.store import GoogleStore
from ansible_collections.binabik.brain.plugins.module_utils._secret_backends.interface import Secret, parse_location
from tests.equipment.emulators.google.cloud import LOSE_REPLY
from tests.equipment.emulators.google.failures import Failure
from tests.equipment.emulators.google.fixtures import identity_settings

ID = "robot__rap-1__API_KEY"
DAY = 86400


def write(store, value, *, declared=True, check=False, grace=DAY, **more):
    secret = Secret("API_KEY", "robot", "rap-1", value, declared)
    return store.write_secrets([secret], check=check, grace=grace, **more)[0]


def states(cloud):
    return [version.state for version in cloud.secrets[ID].versions]


def test_a_value_is_written_once_and_byte_for_byte(cloud, store):
    value = ' $x "ü"\n{{ y }} '
    assert write(store, value, check=True).changes == [f"create {ID}"]
    assert cloud.writes() == []
    assert write(store, value).changes == [f"create {ID}"]
    cloud.calls.clear()
    assert (write(store, value).changes, cloud.writes(), cloud.value(ID)) == ([], [], value)


def test_an_old_version_is_disabled_only_after_its_grace(cloud, store):
    write(store, "one")
    cloud.secrets[ID].versions[0].created -= 30 * DAY
    assert write(store, "two").replaced
    assert (write(store, "two").changes, states(cloud)) == ([], ["ENABLED", "ENABLED"])
    cloud.secrets[ID].versions[1].created -= DAY + 1
    assert write(store, "two").changes == [f"disable version 1 of {ID}"]
    assert states(cloud) == ["DISABLED", "ENABLED"]


def test_the_latest_version_is_readable_throughout_a_replacement(cloud, store):
    write(store, "one")
    seen = []
    cloud.script("*", *[lambda: seen.append(states(cloud)[-1])] * 20)
    write(store, "two", grace=0)
    assert set(seen) == {"ENABLED"}
    assert states(cloud) == ["DISABLED", "ENABLED"]


@pytest.mark.parametrize("method", ["CreateSecret", "AddSecretVersion", "UpdateSecret"])
def test_a_lost_reply_makes_no_second_version(cloud, store, method):
    cloud.script(method, LOSE_REPLY)
    write(store, "one")
    assert states(cloud) == ["ENABLED"]
    assert write(store, "two").replaced


@pytest.mark.parametrize(
    "meddle",
    [
        lambda cloud, store: cloud.put(ID, "by hand"),
        lambda cloud, store: setattr(cloud.secrets[ID].versions[0], "state", "DISABLED"),
        lambda cloud, store: write(store, "rotated", declared=False, overwrite=True),
    ],
    ids=["replaced", "disabled", "rotated"],
)
def test_someone_elses_change_is_never_reverted_silently(cloud, store, meddle):
    write(store, "leaked")
    meddle(cloud, store)
    cloud.calls.clear()
    with pytest.raises(Refused, match=ID):
        store.write_secrets(
            [Secret("NEW", "company", "", "x"), Secret("API_KEY", "robot", "rap-1", "leaked")], check=False, grace=0
        )
    assert cloud.writes() == []
    write(store, "fresh", overwrite=True)
    assert cloud.value(ID) == "fresh"


def test_an_inventory_that_catches_up_owns_the_value_again(cloud, store):
    cloud.put(ID, "by hand")
    assert not write(store, "by hand").replaced
    write(store, "next")
    assert [version.data for version in cloud.secrets[ID].versions] == [b"by hand", b"next"]


def test_an_absent_secret_is_deleted(cloud, store):
    write(store, "one")
    assert write(store, None).changes == [f"delete {ID}"]
    assert (cloud.secrets, write(store, None).changes) == ({}, [])


def test_an_error_that_echoes_the_value_is_scrubbed(cloud, store):
    cloud.script("AddSecretVersion", Failure("INVALID_ARGUMENT", f"bad sk-canary-123 for {cloud.token}"))
    with pytest.raises(BrainError, match=r"bad \[redacted\] for \[redacted\]"):
        write(store, "sk-canary-123")


def test_an_organisation_that_limits_locations_names_its_regions(cloud, store):
    cloud.allowed_regions, secrets = {"europe-west3", "europe-west4"}, [Secret("KEY", "company", value="v")]
    with pytest.raises(BrainError, match=r"identity\.regions"):
        store.write_secrets(secrets, check=False, grace=0)
    location = parse_location(identity_settings(cloud, regions=["europe-west3", "europe-west4"]))
    GoogleStore(location, {"token": cloud.token}).write_secrets(secrets, check=False, grace=0)
    assert (cloud.value("KEY"), cloud.secrets["KEY"].regions) == ("v", ["europe-west3", "europe-west4"])


def test_a_replaced_value_does_not_come_back_unasked(cloud, store):
    def write(value, **options):
        store.write_secrets([Secret("KEY", "company", value=value)], check=False, grace=0, **options)

    for value in ("leaked", "second", "third"):
        write(value)
    with pytest.raises(Refused, match="was replaced before"):
        write("leaked")
    write("leaked", overwrite=True)
    write("leaked")
    assert cloud.value("KEY") == "leaked"
