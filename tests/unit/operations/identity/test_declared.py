import pytest

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import Refused
from ansible_collections.binabik.brain.plugins.module_utils._operations.identity.provider_keys import place_secrets
from ansible_collections.binabik.brain.plugins.module_utils._settings.identity import Identity

IDENTITIES = [
    Identity("a", "rap-1", "google", "acme-dev", "brain-a", site_id="hh"),
    Identity("b", "rap-2", "google", "other-dev", "brain-b"),
]
KEY = {"key": "K", "value": "v"}


def places(*lists):
    placed = place_secrets({f"host{number}": entries for number, entries in enumerate(lists)}, IDENTITIES)
    return [(location.project, name) for location, name in placed]


def test_a_secret_goes_once_to_the_project_of_its_readers_or_to_the_one_named():
    entries = [{**KEY, "robot": "rap-2"}, {**KEY, "site": "hh"}]
    named = {**KEY, "company": True, "store": "google", "project": "third-dev"}
    assert places(entries, [*entries, named]) == [
        ("other-dev", "robot__rap-2__K"),
        ("acme-dev", "site__hh__K"),
        ("third-dev", "K"),
    ]


@pytest.mark.parametrize(
    ("lists", "expected"),
    [
        ([[{**KEY, "robot": "rap-3"}]], "no identity in the inventory reads it"),
        ([[{**KEY, "company": True}]], "has readers in acme-dev, other-dev"),
        ([[{**KEY, "robot": "rap-1"}], [{**KEY, "robot": "rap-1", "value": "w"}]], "host1, item 1.*another value"),
        ([[{**KEY, "robot": "rap-1", "project": "acme-dev"}]], "store: must be google or infisical"),
        ([{"K": "v"}], "must be a list"),
    ],
)
def test_a_secret_with_no_clear_place_is_refused(lists, expected):
    with pytest.raises(Refused, match=expected):
        places(*lists)
