"""What the first release stored opens whole."""

import gzip
import json
import os

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import BrainError
from ansible_collections.binabik.brain.plugins.module_utils._files.layout import Account, Layout
from ansible_collections.binabik.brain.plugins.module_utils._operations.backup.archive import verify
from ansible_collections.binabik.brain.plugins.module_utils._settings.host import Host
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host
from ansible_collections.binabik.brain.plugins.module_utils._state.documents import dump
from ansible_collections.binabik.brain.plugins.module_utils._state.journal import Journal
from ansible_collections.binabik.brain.plugins.module_utils._state.pins import pins_in_force
from ansible_collections.binabik.brain.plugins.module_utils._state.records import load_state, stored_settings
from tests.unit.state.stored_files import DEPLOYS, FORMAT_1, STATES, load, places, read


def values(document):
    return {keys: value for keys, value in places(document) if not isinstance(value, dict | list)}


@pytest.mark.parametrize("path", [*STATES, *DEPLOYS], ids=lambda path: path.stem)
def test_every_value_survives_being_opened_and_saved(path, tmp_path):
    original = read(path)
    saved = json.loads(dump(load(path, original, tmp_path)))
    kept = values(saved)
    lost = [keys for keys, value in values(original).items() if keys[-1] != "format" and kept.get(keys, ...) != value]
    assert lost == []
    assert json.loads(dump(load(path, saved, tmp_path))) == saved


@pytest.mark.parametrize("path", STATES, ids=lambda path: path.stem)
def test_the_stored_settings_are_still_valid(path):
    state = load_state(path)
    host = parse_host(stored_settings(state, state.instances))
    assert {instance.name for instance in host.instances} == state.instances.keys() - {"memory"}


def test_both_kinds_of_pin_are_in_force():
    pins = pins_in_force(load_state(FORMAT_1 / "states/every-section.json"))
    assert (bool(pins["main"].left), bool(pins["acme"].ahead_of)) == (True, True)


@pytest.mark.parametrize("path", [STATES[0], DEPLOYS[0]], ids=["state", "deploy record"])
def test_a_later_format_is_refused(path, tmp_path):
    with pytest.raises(BrainError, match=r"has format 99 .* upgrade"):
        load(path, {"format": 99}, tmp_path)


def test_every_line_of_the_journal_is_read(tmp_path):
    journal = Journal(Layout(Host(shared=str(tmp_path)), Account("me", os.getuid(), os.getgid(), tmp_path)))
    journal.path.parent.mkdir(parents=True)
    journal.path.write_text(text := (FORMAT_1 / "journal.jsonl").read_text())
    for line, entry in zip(text.splitlines(), journal.entries(), strict=True):
        written = {key: value for key, value in json.loads(line).items() if key != "format"}
        assert written.items() <= (entry if isinstance(entry, dict) else vars(entry)).items()


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("brains", {"brain/acme", "brain/main", "brain/older", "memory", "pricing", "recoveries", "settings"}),
        ("brain_v42", {"database"}),
    ],
)
def test_a_backup_passes_its_checks_with_every_part(name, parts, tmp_path):
    (path := tmp_path / "backup.tar").write_bytes(gzip.decompress((FORMAT_1 / f"backups/{name}.tgz").read_bytes()))
    assert verify(path).sizes.keys() == parts
