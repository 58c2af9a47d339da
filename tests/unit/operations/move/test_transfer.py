"""Packing and unpacking a data directory's changes, on real files, and finding the moves."""

import random
import subprocess
import time

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._operations.move import transfer
from ansible_collections.binabik.brain.plugins.module_utils._operations.move.survey import (
    HostSurvey,
    Move,
    waiting_moves,
)
from tests.unit.deploy.test_data_copy import change_something, described


@pytest.fixture
def send(tmp_path, monkeypatch):
    """Sends `data` to `copy`, and returns the size of the file that it took."""
    monkeypatch.setattr(transfer, "_TICK_NS", 20_000_000)
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: None)
    data, copy, packed, index = (tmp_path / name for name in ("data", "copy", "packed", "index"))
    data.mkdir()
    copy.mkdir()

    def once():
        time.sleep(0.021)
        transfer.pack(str(data), str(packed), str(index))
        transfer.unpack(str(packed), str(copy))
        assert described(copy) == described(data)
        return packed.stat().st_size

    return once


@pytest.mark.parametrize("seed", range(15))
def test_the_copy_equals_the_original_after_any_changes(tmp_path, send, seed):
    dice = random.Random(seed)
    for _ in range(4):
        for _ in range(30):
            change_something(tmp_path / "data", dice)
        send()


def test_only_changed_blocks_travel_and_half_a_file_is_refused(tmp_path, send):
    (tmp_path / "data/big").write_bytes(random.Random(0).randbytes(2**23))
    assert send() > 2**23
    with (tmp_path / "data/big").open("r+b") as file:
        file.write(b"changed")
    assert send() < 2**19
    (tmp_path / "packed").write_bytes((tmp_path / "packed").read_bytes()[:-3])
    with pytest.raises(OSError, match="incomplete"):
        transfer.unpack(str(tmp_path / "packed"), str(tmp_path / "copy"))


def test_a_brain_waits_to_be_moved_only_if_name_and_robot_agree():
    new = HostSurvey(missing={"a": "rap-1", "main": "rap-2", "twice": "rap-4"})
    old = HostSurvey(unwanted={"a": "rap-1", "main": "rap-3", "twice": "rap-4"})
    moves, faults = waiting_moves({"new": new, "old": old, "third": HostSurvey(unwanted={"twice": "rap-4"})}, "new")
    assert moves == [Move("a", "old", "new")]
    assert [str(fault) for fault in faults] == ["twice: old and third each have it; `brainctl down` all but one"]
