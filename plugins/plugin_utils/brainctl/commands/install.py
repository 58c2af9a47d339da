"""Install these commands under <shared>, where they need no Ansible, and make an old <root>/brainctl run them.

The site playbook and the host role do the same, so this is for a host that has no inventory.
"""

from __future__ import annotations

import argparse

from ....module_utils._operations.install.install import install, uninstall
from ..bundle import sources
from ..invocation import Invocation
from ..parsers import add_change_options
from ..variables import absolute


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--bin-dir", type=absolute, metavar="DIR", help="where to link them (default ~/.local/bin)")
    parser.add_argument("--remove", action="store_true", help="remove them, and give the old script its place back")
    add_change_options(parser)


def run(call: Invocation) -> int:
    host, request, bin_dir = call.host(), call.request(), call.args.bin_dir
    done = uninstall(host, request, bin_dir) if call.args.remove else install(host, request, sources(), bin_dir)
    lines = [f"{'would ' * call.dry_run}{action}" for action in done.actions()] or ["Nothing to do."]
    return call.console.result(lines, {**done.as_dict(), "changed": done.changed, "dry_run": done.check}, done.warnings)
