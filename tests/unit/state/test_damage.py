"""Stored files that were damaged are refused by the place, or passed over where nothing depends on them."""

import json
import os
from pathlib import Path

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import BrainError
from ansible_collections.binabik.brain.plugins.module_utils._files.layout import Account, Layout
from ansible_collections.binabik.brain.plugins.module_utils._session.lock import HostLock
from ansible_collections.binabik.brain.plugins.module_utils._settings.host import Host
from ansible_collections.binabik.brain.plugins.module_utils._state.journal import Journal
from ansible_collections.binabik.brain.plugins.module_utils._state.records import load_state
from ansible_collections.binabik.brain.plugins.module_utils._state.swaps import load_swaps

STORED = Path(__file__).parent / "format-1"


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
    (path := tmp_path / "state.json").write_text(json.dumps(json.loads((STORED / path.name).read_text()) | change))
    with pytest.raises(BrainError, match=f"state.json is damaged at {place}; restore it"):
        load_state(path)


def test_a_deploy_record_under_another_name_is_refused(tmp_path):
    (tmp_path / "lab.json").write_bytes((STORED / "deploys/main.json").read_bytes())
    with pytest.raises(BrainError, match=r"lab\.json is damaged at name"):
        load_swaps(tmp_path)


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
