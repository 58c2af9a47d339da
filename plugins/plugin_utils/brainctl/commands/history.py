"""Show the host's journal, oldest first. Playbooks and commands write to the same one."""

from __future__ import annotations

import argparse
from collections import deque

from ....module_utils._base.text import table
from ....module_utils._state.journal import Journal
from ..invocation import Invocation, require_known
from ..parsers import add_json, count


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="NAME", help="only what happened to these brains")
    parser.add_argument(
        "--tail", type=count, default=50, metavar="N", help="the last N entries; 0 for all (default 50)"
    )
    add_json(parser)


def run(call: Invocation) -> int:
    names, subjects = call.args.names, set(call.state.instances)
    entries: deque[dict[str, str]] = deque(maxlen=call.args.tail or None)
    for entry in Journal(call.layout).entries():
        subjects.add(entry["subject"])
        if not names or entry["subject"] in names:
            entries.append(entry)
    require_known(names, subjects)
    lines = table(("WHEN", "WHO", "COMMAND", "COMMIT", "SUBJECT", "WHAT", "WHY"), map(_cells, entries))
    return call.console.result(lines, {"entries": list(entries)})


def _cells(entry: dict[str, str]) -> list[str]:
    """Only a run from an inventory in git has a commit."""
    commit = str(entry.get("commit", ""))[:12]
    return [entry["when"], entry["who"], entry["command"], commit, entry["subject"], entry["what"], entry["why"]]
