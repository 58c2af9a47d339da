"""The outage of `move` between two hosts on this machine, with an empty data directory and with 50,000 files."""

import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait

from tests.support.playbooks import playbook_command

from ..harness import Bench
from ..harness import run as run_command
from ..outage import answers
from .data import add_files

_POLL = 0.05


def run(bench: Bench) -> None:
    empty, full = (_measure(bench, with_files=with_files) for with_files in (False, True))
    bench.target("outage of a move with 1 GB in 50,000 files / empty", full / empty, 2)


def _measure(bench: Bench, *, with_files: bool) -> float:
    with bench.sandbox() as old, bench.sandbox() as new:
        brain = {"name": "b0", "robot": old.start_robot()[1], "robot_id": "b0", "memory": "none"}
        old.converge(instances=[brain])
        if with_files:
            add_files(old)
        os.sync()
        local = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable}
        hosts = {"old": {**local, **old.variables()}, "new": {**local, **new.variables(instances=[brain])}}
        (inventory := old.directory / "hosts.json").write_text(json.dumps({"brain_hosts": {"hosts": hosts}}))
        last_answer, longest_gap = time.monotonic(), 0.0
        with ThreadPoolExecutor(1) as pool:
            move = pool.submit(run_command, playbook_command("move", inventory), old.directory)
            while wait([move], timeout=_POLL).not_done:
                if answers(old.port_base) or answers(new.port_base):
                    longest_gap, last_answer = max(longest_gap, time.monotonic() - last_answer), time.monotonic()
        move.result()
        if old.ids() or new.ids().keys() != {"b0"}:
            raise RuntimeError("the brain did not move")
    return bench.figure(f"outage of a move: {'50,000 files' if with_files else 'empty'}", 1, "move", longest_gap)
