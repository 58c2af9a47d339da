"""Reading missions from tables whose columns are unknown."""

import sqlite3
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.binabik.brain.plugins.module_utils._session.mission_reader import interpret, read
from tests.equipment.standins import brain_missions


@pytest.fixture
def brain(tmp_path, monkeypatch):
    """Makes the stand-in's missions in a database of a given layout, which stays open as in a running brain."""

    def make(layout):
        monkeypatch.setenv("STANDIN_MISSION_LAYOUT", layout)
        monkeypatch.setattr(brain_missions, "LEDGER", str(tmp_path / "missions.log"))
        database.execute("PRAGMA journal_mode = WAL")
        return brain_missions.Missions(database), str(tmp_path / "brain.db"), database

    database = sqlite3.connect(tmp_path / "brain.db", isolation_level=None)
    database.execute("PRAGMA synchronous = OFF")
    yield make
    database.close()


@pytest.mark.parametrize("layout", brain_missions.READABLE_LAYOUTS)
def test_each_layout_is_read_through_a_brains_life(brain, layout):
    missions, path, _ = brain(layout)
    assert read(path)["state"] == "idle"
    for _ in range(4):
        missions.handle()
        found = read(path)
        assert (found["state"], found["mission"]) == ("busy", missions.current)
        assert abs(found["since"] - time.time()) < 30
        missions.finish()
        assert read(path)["state"] == "idle"


def test_what_cannot_be_read_is_unknown(brain, tmp_path):
    missions, path, database = brain("coded")
    missions.handle(seconds=0)
    missions.handle()
    assert read(path)["state"] == "unknown"
    assert read(
        path, "SELECT id FROM missions WHERE id NOT IN (SELECT mission FROM mission_events WHERE code = 8)"
    ) == {
        "state": "busy",
        "mission": missions.current,
        "since": None,
        "proven": True,
    }
    assert "readonly" in read(path, "DELETE FROM missions")["reason"]
    database.execute("DROP TABLE missions")
    (tmp_path / "noise.db").write_bytes(b"not SQLite" * 100)
    for unreadable in (path, str(tmp_path / "noise.db"), str(tmp_path / "missing.db")):
        assert read(unreadable)["state"] == "unknown"
    assert not (tmp_path / "missing.db").exists()


def test_a_long_history_and_a_long_mission_are_read_while_a_write_is_open(brain):
    missions, path, database = brain("plain")
    for _ in range(80):
        missions.handle(seconds=0)
    assert read(path)["state"] == "idle"
    missions.handle()
    database.executemany("INSERT INTO mission_events VALUES (NULL, ?, 'step', '')", [(missions.current,)] * 6000)
    database.execute("BEGIN IMMEDIATE")
    missions.finish()
    assert read(path)["state"] == "busy"
    database.execute("COMMIT")
    assert read(path)["state"] == "idle"


@given(st.lists(st.integers(0, 4), min_size=1, max_size=8), st.none() | st.integers(0, 4), st.permutations("abcd"))
def test_any_column_names_give_the_right_answer(finished, open_with, names):
    """Each number is a mission's count of events before its last. A step's result says `finished` too."""
    mission, kind, result, note = names
    rows, events = [], []
    for number, steps in enumerate([*finished, *([] if open_with is None else [open_with])]):
        rows.append({note: "finished", mission: f"m-{number:x}"})
        kinds = ["step"] * steps + ["finished"] * (number < len(finished))
        events += [
            {result: "finished" if each == "step" else None, kind: each, mission: f"m-{number:x}"} for each in kinds
        ]
    assert interpret(rows, events)["state"] == ("idle" if open_with is None else "busy")
