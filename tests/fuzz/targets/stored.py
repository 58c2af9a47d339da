"""What a host stores: its state, its records of deploys, moves and backups, its journal and its lock's note."""

from __future__ import annotations

import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from ansible_collections.binabik.brain.plugins.module_utils._base.clock import epoch
from ansible_collections.binabik.brain.plugins.module_utils._base.text import table
from ansible_collections.binabik.brain.plugins.module_utils._files.claims import Ledger
from ansible_collections.binabik.brain.plugins.module_utils._files.layout import Layout
from ansible_collections.binabik.brain.plugins.module_utils._plan.https import stored_entries
from ansible_collections.binabik.brain.plugins.module_utils._session.lock import HostLock
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host
from ansible_collections.binabik.brain.plugins.module_utils._state import backups, moves, records
from ansible_collections.binabik.brain.plugins.module_utils._state.checkout import Checkout, CheckoutGuard
from ansible_collections.binabik.brain.plugins.module_utils._state.documents import dump
from ansible_collections.binabik.brain.plugins.module_utils._state.journal import Journal
from ansible_collections.binabik.brain.plugins.module_utils._state.records import stored_settings
from ansible_collections.binabik.brain.plugins.module_utils._state.swaps import read_swaps

from ..mutation import as_json_file
from ..oracles import REFUSED, SECRET, assert_inert, attempt, empty_host, encoded
from ..target import target

_FORMAT_1 = Path(__file__).parents[2] / "unit/state/format-1"
_TIME = "2027-01-01T00:00:00Z"
_COLUMNS = ("when", "who", "command", "subject", "what", "why")


def _assert_usable(record: records.InstanceRecord) -> None:
    assert isinstance(record.port, int | None) and isinstance(record.settings, dict)
    assert all(isinstance(text, str) for text in (record.image, record.image_id, *record.declared))
    assert all(isinstance(earlier.image_id, str) for earlier in record.history)


@target({**json.loads((_FORMAT_1 / "states/every-section.json").read_text()), "secret": SECRET}, reshape=True)
def state(document: dict[str, Any]) -> None:
    """A state that opens can be used, and saved as it was."""
    with empty_host() as layout:
        (path := layout.state / "state.json").write_bytes(as_json_file(document))
        if (loaded := attempt(records.load_state, path)) is REFUSED:
            return
        path.write_text(saved := dump(loaded))
        assert dump(records.load_state(path)) == saved
    for record in loaded.instances.values():
        _assert_usable(record)
    for claims in loaded.claims.values():
        Ledger(loaded.secret, dict.fromkeys(claims, "a"), claims).declare({"GROQ_API_KEY": "b"}, "inventory")
    stored_entries(loaded.serve)
    attempt(parse_host, stored_settings(loaded, loaded.instances))


@target(
    {**json.loads((_FORMAT_1 / "deploys/update/acme.json").read_text()), "name": "main"},
    words=("seed", "old_started_at"),
    reshape=True,
)
def deploy_record(document: dict[str, Any]) -> None:
    """Recovery acts on a record as root, and clears it by its name."""
    with empty_host() as layout:
        (layout.state / "main.json").write_bytes(as_json_file(document))
        if (found := attempt(read_swaps, layout.state)) is REFUSED or found == ({}, ["main"]):
            return
    swap_records = found[0]
    assert list(swap_records) == ["main"]
    _assert_usable(swap_records["main"].record)
    assert all(
        isinstance(path, str) for source, destination in swap_records["main"].moves for path in (source, destination)
    )
    assert swap_records["main"].beside_data("snapshot").is_absolute()


@target({"format": 2, "other": "lab2", "stamp": "20270101T000000Z-ab12", "phase": "stopped"}, reshape=True)
def move_record(document: dict[str, Any]) -> None:
    """A record that cannot be read keeps its brain from starting, since it may run on the other host."""
    with empty_host() as layout:
        (path := moves.move_file(layout, "main")).parent.mkdir()
        path.write_bytes(as_json_file(document))
        record, blocked = attempt(moves.load_move, layout, "main"), moves.blocked_by_moves(layout)
    assert "main" in blocked if record is REFUSED else "/" not in record.stamp


@target(
    {"format": 2, "proof": {"started": _TIME, "succeeded": _TIME, "process": "1:2"}, "snapshots": {"memory": _TIME}},
    words=("self", "../", ":"),
    reshape=True,
)
def backup_record(document: dict[str, Any]) -> None:
    """No record keeps the next backup from being recorded."""
    with empty_host() as layout:
        (layout.state / "backups").mkdir()
        (layout.state / "backups/brains.json").write_bytes(as_json_file(document))
        with backups.recording(layout, "brains", "proof"):
            pass
        record = backups.load_records(layout)["brains"]
    assert record.proof.succeeded and not record.proof.failure
    assert all(isinstance(epoch(stamp), float) for stamp in record.snapshots.values())


@target(
    {
        "format": 2,
        "commit": "b",
        "committed": 2,
        "mark": "m",
        "root": "r",
        "ancestors": ["b", "a"],
        "who": "me@lab",
        "when": _TIME,
        "command": "site",
    },
    reshape=True,
)
def last_checkout(document: dict[str, Any]) -> None:
    """A checkout from before the deployed commit is never let in."""
    with empty_host() as layout:
        (layout.state / "checkout.json").write_bytes(as_json_file(document))
        guard = CheckoutGuard(lambda: layout, Checkout("a", 1, False, ["a"], ["n"], ["s"], 0, []), allow_older=False)
        if attempt(guard.refuse_if_older) is not REFUSED:
            assert document["commit"] == "a" or "a" not in document["ancestors"]


@target({"lines": [{"format": 1, **dict.fromkeys(_COLUMNS, "a")}], "why": "image changed"}, reshape=True)
def journal(document: dict[str, Any]) -> None:
    """Whatever is in the file, the next entry reads back, and history has one line for each."""
    lines, why = document.get("lines"), str(document.get("why"))
    with empty_host() as layout:
        book = Journal(layout, "me", "site")
        book.path.write_bytes(b"\n".join(map(as_json_file, lines if isinstance(lines, list) else [lines])))
        book.add("main", "created", why)
        if (entries := attempt(list, book.entries())) is REFUSED:
            return
    assert json.dumps(entries[-1]["why"]) == json.dumps(why)
    assert "main" in {entry["subject"] for entry in entries}
    assert_inert(table(_COLUMNS, ([entry[key] for key in _COLUMNS] for entry in entries)))


@target(["PID me@lab (site, since then)", "me"], words=("PID", "self", "../"))
def lock_holder(given: list[str]) -> None:
    """No note lets a second run in, or keeps it from saying why not."""
    note, who = given
    with empty_host() as patient:
        layout = Layout(replace(patient.host, lock_timeout=0), patient.account)
        (first := HostLock(layout)).acquire(print)
        try:
            first.announce(who, "site")
            assert attempt(HostLock(layout).acquire, print) is REFUSED
            (layout.state.parent / "holder.txt").write_bytes(encoded(note.replace("PID", str(os.getpid()))))
            assert attempt(HostLock(layout).acquire, print) is REFUSED
        finally:
            first.release()
