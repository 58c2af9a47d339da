"""The tick runner on a plain directory, and the signals that status makes of its record."""

import calendar
import http.server
import json
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import unquote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.binabik.brain.plugins.module_utils._operations.companions.agentibrain.health import (
    spans_signal,
    tick_signal,
)
from ansible_collections.binabik.brain.plugins.module_utils._operations.companions.agentibrain.runner import (
    Runner,
    last_slot,
)
from ansible_collections.binabik.brain.plugins.module_utils._settings.agentibrain import ClickHouse

TICK = """
import os, sys, time
os.mkdir("busy")
print(*sys.argv[5:], file=open("calls", "a"))
time.sleep(float(os.environ.get("TAKES", 0)))
os.rmdir("busy")
"""
HOUR = 3600


@pytest.fixture
def runner(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TICK_TIMEOUT_SECONDS", "200")
    for name in ("INFERENCE_URL", "EMBEDDINGS_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "brain_tick.py").write_text(TICK)
    (tmp_path / "brain-feed/ticks/requested").mkdir(parents=True)
    return Runner(tmp_path, tmp_path, tmp_path)


def calls(runner):
    return (runner.vault / "calls").read_text().splitlines()


@given(st.integers(HOUR, 2**33))
def test_slots_are_at_minute_7_of_even_hours(now):
    slot = time.gmtime(last_slot(now))
    assert (slot.tm_hour % 2, slot.tm_min, slot.tm_sec) == (0, 7, 0) and 0 <= now - last_slot(now) < 2 * HOUR


def test_each_slot_gets_one_tick_also_across_a_restart(runner):
    slot = calendar.timegm((2027, 1, 2, 10, 7, 0))
    for now, ticks in ((slot - 1, 1), (slot, 2), (slot + 2 * HOUR - 1, 2), (slot + 9 * HOUR, 3)):
        Runner(runner.programs, runner.vault, runner.directory).tick_if_due(now)
        assert len(calls(runner)) == ticks


def test_like_requests_share_a_tick_and_a_damaged_one_fails(runner, monkeypatch):
    monkeypatch.setenv("INFERENCE_URL", "http://127.0.0.1:1/v1")
    requests = {
        "a": {},
        "b": {"no_ai": False},
        "c": {"no_ai": True, "source": "--dry-run"},
        "d": {"dry_run": True},
        "e": [],
    }
    for name, request in requests.items():
        (path := runner.queue / f"requested/{name}.json").write_text(json.dumps(request))
        os.utime(path, (0, 0))
    runner.drain()
    assert calls(runner) == [f"--source brain-drain{flag}" for flag in ("", " --no-ai", " --dry-run")]
    filed = sorted(str(path.relative_to(runner.queue)) for path in runner.queue.glob("*/*"))
    assert filed == [*(f"completed/{name}.json" for name in "abcd"), "failed/e.json"]


def test_a_new_index_gets_every_arc_once_and_a_missing_program_is_skipped(runner, monkeypatch):
    monkeypatch.setenv("EMBEDDINGS_API_KEY", "key")
    embed = 'import sys  # Takes --force-all.\nprint(*sys.argv[3:], file=open("embedded", "a"))'
    (runner.programs / "embed_arcs.py").write_text(embed)
    assert [runner.tick("test"), runner.tick("test"), runner.record["index_error"]] == [""] * 3
    assert (runner.vault / "embedded").read_text().splitlines() == ["--prune --force-all", "--prune"]


def test_two_runners_never_tick_at_once(runner, monkeypatch):
    monkeypatch.setenv("TAKES", "0.2")
    with ThreadPoolExecutor() as pool:
        ticks = [pool.submit(Runner(runner.programs, runner.vault, runner.directory).tick, "test") for _ in range(2)]
    assert [tick.result() for tick in ticks] == ["", ""]


def test_a_tick_that_hangs_is_ended(runner, monkeypatch):
    monkeypatch.setenv("TAKES", "600")
    monkeypatch.setenv("TICK_TIMEOUT_SECONDS", "0.1")
    assert runner.tick("test") == runner.record["error"] == "it was ended after 0.1 s"


def good(age, seconds=1, ai=False):
    return {"good": {"finished": 10 * HOUR - age, "seconds": seconds, "ai": ai}}


@pytest.mark.parametrize(
    ("record", "written", "state", "verdict", "said"),
    [
        (good(600), 600, "running", "alive", "10 min ago and took 1.00 s"),
        (good(600, 400, ai=True), 600, "running", "alive", "took 400.00 s"),
        (good(600, 31), 600, "running", "degraded", "over 30 s"),
        ({**good(600), "error": "exit code 1"}, 600, "running", "degraded", "a later one failed"),
        ({}, 0, "running", "degraded", "the first one has not finished"),
        ({"error": "exit code 1"}, 0, "running", "broken", "ticks fail with exit code 1"),
        (good(4 * HOUR), 4 * HOUR, "exited", "broken", "the runner is exited"),
        ({**good(4 * HOUR), "running_since": 8 * HOUR}, 4 * HOUR, "running", "broken", "running for 2.0 h"),
        (good(60), 4 * HOUR, "running", "broken", "hot-arcs.md is not written"),
        (good(4 * HOUR), 0, "running", "broken", "the runner starts none"),
    ],
)
def test_the_tick_signal_names_its_cause(record, written, state, verdict, said):
    signal = tick_signal(record, 10 * HOUR - written, state, 10 * HOUR, "tick")
    assert signal.verdict == verdict and said in signal.detail


class StandInClickHouse(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if self.headers["X-ClickHouse-Key"] == "right" else 403)
        self.end_headers()
        self.wfile.write(
            b"42\n" if "FROM otel.otel_traces WHERE SpanName LIKE 'brain.%'" in unquote_plus(self.path) else b"0\n"
        )


def test_spans_are_counted_or_said_to_be_unknown():
    assert spans_signal(None).verdict == "not measured"
    with http.server.HTTPServer(("127.0.0.1", 0), StandInClickHouse) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        asked = [ClickHouse(url, password="right"), ClickHouse(url, password="right", table="t"), ClickHouse(url)]
        signals = [(signal.verdict, signal.detail) for signal in map(spans_signal, asked)]
        server.shutdown()
    assert signals == [
        ("alive", "42 in the last 24 h"),
        ("degraded", "0 in the last 24 h"),
        ("degraded", "unreadable: it answers 403"),
    ]
