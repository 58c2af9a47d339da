"""Print this host as an Ansible inventory, with brains that the old script started too. Secrets stay on the host.

example:
  brainctl export --host lab1 > lab1.yml
"""

from __future__ import annotations

import argparse
import socket

from ....module_utils._operations.adopt.inventory import render_inventory
from ....module_utils._operations.adopt.takeover import export
from ..invocation import Invocation
from ..parsers import add_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", help="the host's name in the inventory (default: this machine's)")
    add_json(parser)


def run(call: Invocation) -> int:
    with call.session(check=True) as session:
        found = export(session)
    if call.console.as_json:
        return call.console.result([], found.as_dict())
    print(render_inventory(call.args.host or socket.gethostname(), found.settings), end="", flush=True)
    # A finding about the whole host has no subject.
    warnings = [f"{each.subject}: {each.problem}; {each.fix}".removeprefix(": ") for each in found.findings]
    return call.console.result([], {}, warnings)
