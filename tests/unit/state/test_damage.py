"""Stored files that were damaged are refused by the place, or passed over where nothing depends on them."""

import json
import os
import re
from contextlib import suppress

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import BrainError
from ansible_collections.binabik.brain.plugins.module_utils._files.layout import Account, Layout
from ansible_collections.binabik.brain.plugins.module_utils._session.lock import HostLock
from ansible_collections.binabik.brain.plugins.module_utils._settings.host import Host
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host
from ansible_collections.binabik.brain.plugins.module_utils._state.documents import dump
from ansible_collections.binabik.brain.plugins.module_utils._state.journal import Journal
from ansible_collections.binabik.brain.plugins.module_utils._state.records import load_state, stored_settings
from ansible_collections.binabik.brain.plugins.module_utils._state.swaps import load_swap
from tests.unit.state.stored_files import DEPLOYS, FORMAT_1, REMOVED, STATES, changed, load, places, read, spelled

EVERY_SECTION = FORMAT_1 / "states/every-section.json"
UPDATE, ROLLBACK = FORMAT_1 / "deploys/update/acme.json", FORMAT_1 / "deploys/rollback/lab.json"
OTHER_TYPES = (None, True, 7, "text", [None], {"unknown": None})
# Settings are stored as the inventory gave them, and validated like an inventory when a run uses them.
RAW_SETTINGS = re.compile(r"((instances\.\w+\.|record\.)?(settings|inventory)|features\.images\.sources\.declared)\.")
MAY_BE_NULL = re.compile(r"(instances\.\w+|record)\.(port|address|inventory)|old")
# Format 1's release wrote these only once it had something to put in them.
MAY_BE_ABSENT = re.compile(
    r"features\.\w+|features\.images\.\w+|features\.(brain_v42|agentibrain)\.(swap|issuing|swap\.notes\.\w+)"
)


@pytest.fixture
def layout(tmp_path):
    layout = Layout(Host(shared=str(tmp_path), lock_timeout=0), Account("me", os.getuid(), os.getgid(), tmp_path))
    layout.state.mkdir(parents=True)
    return layout


@pytest.mark.parametrize(
    ("change", "place"),
    [
        ({"format": "1"}, "format"),
        ({"colour": "red"}, "colour"),
        ({"instances": {"main": {"port": "8001"}}}, "instances.main.port"),
        ({"instances": {"main": {"declared": ["ports", 1]}}}, "instances.main.declared.2"),
        ({"instances": {"main": {"history": [{"image": "a"}]}}}, "instances.main.history.1.image_id"),
        ({"serve": {"https": ["main", "a"]}}, "serve"),
        ({"settings": {"a": json.loads("[" * 100 + "]" * 100)}}, "settings"),
    ],
)
def test_a_damaged_state_is_refused_by_the_place(tmp_path, change, place):
    (path := tmp_path / "state.json").write_text(json.dumps(read(EVERY_SECTION) | change))
    with pytest.raises(BrainError, match=f"state.json is damaged at {place}; restore it"):
        load_state(path)


def distinct_places():
    """Each place in the files, taken from the first one that has a value there."""
    seen = set()
    for path in (EVERY_SECTION, *STATES, *DEPLOYS):
        document = read(path)
        for keys, value in places(document):
            # One instance stands for all, and one item for its list.
            kind = (re.sub(r"^instances\.\w+|\.\d+\b", "*", spelled(keys)), type(value), bool(value))
            if kind not in seen:
                seen.add(kind)
                yield path, document, keys, value


def is_refused_at(keys, path, document, directory):
    """The message has to name the place, something inside it, or the short list that it is an item of."""
    try:
        load(path, document, directory)
    except BrainError as error:
        place = spelled(keys[:-1] if isinstance(keys[-1], int) else keys)
        return f"{path.name} is damaged at {place}" in str(error)
    return False


def may_hold(place, value, other):
    if other is None:
        return value is None or MAY_BE_NULL.fullmatch(place)
    if type(other) is type(value):
        return not isinstance(other, list | dict) or RAW_SETTINGS.fullmatch(f"{place}.")
    # A null shows no type, and `restore` is text for one companion and true for the other.
    either = value is None or (place.endswith("notes.restore") and other in (True, "text"))
    return either or (type(other), type(value)) == (int, float)


def test_a_value_of_another_type_is_refused_wherever_it_is(tmp_path):
    accepted = {
        spelled(keys)
        for path, document, keys, value in distinct_places()
        for other in OTHER_TYPES
        if not (RAW_SETTINGS.match(spelled(keys)) or may_hold(spelled(keys), value, other))
        and not is_refused_at(keys, path, changed(document, keys, other), tmp_path)
    }
    assert not accepted, "\n".join(sorted(accepted))


def test_a_missing_value_is_never_replaced_by_a_default(tmp_path):
    invented = set()
    for path, document, keys, value in distinct_places():
        if isinstance(keys[-1], int) or RAW_SETTINGS.match(spelled(keys)) or MAY_BE_ABSENT.fullmatch(spelled(keys)):
            continue
        damaged = changed(document, keys, REMOVED)
        if not is_refused_at(keys, path, damaged, tmp_path):
            with suppress(BrainError):
                if dict(places(json.loads(dump(load(path, damaged, tmp_path))))).get(keys, value) != value:
                    invented.add(spelled(keys))
    assert not invented, "\n".join(sorted(invented))


@pytest.mark.parametrize(
    ("path", "keys", "value"),
    [
        (EVERY_SECTION, ("features", "images"), None),
        (EVERY_SECTION, ("features", "images", "pins", "main", 0, "image_id"), REMOVED),
        (EVERY_SECTION, ("instances", "main", "history", 0, "replaced"), "yesterday"),
        (EVERY_SECTION, ("instances", "main", "history", 0, "snapshot"), "relative"),
        (EVERY_SECTION, ("instances", "main", "port"), 70000),
        (EVERY_SECTION, ("features", "images", "declared", "brain-host"), ["no ref"]),
        (EVERY_SECTION, ("features", "identities", "records", "acme", "identity", "store"), "elsewhere"),
        (EVERY_SECTION, ("features", "brain_v42", "swap", "phase"), "halfway"),
        (EVERY_SECTION, ("features", "brain_v42", "swap", "were_up"), ["no such service"]),
        (EVERY_SECTION, ("features", "agentibrain", "swap", "notes", "vault"), "../elsewhere"),
        (UPDATE, ("phase",), "halfway"),
        (UPDATE, ("rewind",), "somehow"),
        (UPDATE, ("store",), "relative"),
        (UPDATE, ("stamp",), "../elsewhere"),
        (ROLLBACK, ("seed",), "relative"),
    ],
    ids=lambda each: spelled(each) if isinstance(each, tuple) else "",
)
def test_a_value_that_no_run_would_write_is_refused(path, keys, value, tmp_path):
    assert is_refused_at(keys, path, changed(read(path), keys, value), tmp_path)


def test_damaged_settings_are_refused_by_their_key_when_a_run_uses_them(tmp_path):
    document = read(EVERY_SECTION)
    for keys, _ in places(document):
        if "settings" in keys[:-1]:
            state = load(EVERY_SECTION, changed(document, keys, [[None]]), tmp_path)
            with pytest.raises(BrainError, match=keys[keys.index("settings") + 1]):
                parse_host(stored_settings(state, state.instances))


def test_a_deploy_record_under_another_name_is_refused(tmp_path):
    (tmp_path / "lab.json").write_bytes(UPDATE.read_bytes())
    with pytest.raises(BrainError, match=r"lab\.json is damaged at name"):
        load_swap(tmp_path / "lab.json")


def test_the_journal_passes_over_damage_and_refuses_a_later_format(layout):
    journal = Journal(layout)
    journal.path.write_text('1\nnull\n{"format": 1}\n')
    journal.add("main", "created")
    assert [(entry["format"], entry["subject"]) for entry in journal.entries()] == [(1, "main")]
    journal.path.write_text('{"format": 2}\n')
    with pytest.raises(BrainError, match=r"has format 2 .* upgrade"):
        list(journal.entries())


def test_the_holder_of_the_lock_is_named_in_one_line(layout):
    (first := HostLock(layout)).acquire(print)
    first.announce("me\nyou\udc80", "site")
    with pytest.raises(BrainError, match=rf"locked by me\\nyou\\udc80 \(site, since .*\), process {os.getpid()};"):
        HostLock(layout).acquire(print)
    first.release()
