"""Copy the brains' data, memory's data and the host's settings into one archive. Nothing is stopped."""

from __future__ import annotations

import argparse

from ....module_utils._operations.backup.backup import back_up
from ..invocation import Invocation, require_known
from ..parsers import add_change_options
from ..variables import absolute


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="NAME", help="only these brains' data; `memory` names memory's")
    parser.add_argument("--to", type=absolute, metavar="DIR", help="where to write it (default <shared>/backups)")
    parser.add_argument("--secrets", action="store_true", help="include brain.env and secrets/, unencrypted")
    add_change_options(parser)


def run(call: Invocation) -> int:
    args = call.args
    done = back_up(call.host(only=args.names), call.request(), directory=args.to or "", secrets=args.secrets)
    if done.path is None:
        require_known(args.names, call.state.instances.keys() - args.names)
    data = {"dry_run": call.dry_run, "path": done.path, "size": done.size, "parts": done.parts, "notes": done.notes}
    return call.console.result(done.lines(), data, done.warnings, done.errors)
