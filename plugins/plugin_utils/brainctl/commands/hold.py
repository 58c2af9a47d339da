"""Keep every run from stopping these brains for a while. With no name, hold the whole host.

Nothing is restarted. Changes to a held brain are deferred, and every run shows who holds it and why.
"""

from __future__ import annotations

import argparse

from ....module_utils._operations.holds import place_hold
from ....module_utils._settings.fields import read_value
from ....module_utils._settings.holds import HoldOptions, duration, reason
from ..changes import show
from ..invocation import Invocation
from ..parsers import add_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--for", dest="duration", default="2h", metavar="TIME", help="45m, 3d, ... (default 2h)")
    parser.add_argument("--reason", default="", metavar="TEXT", help="why; every run shows it")
    parser.add_argument("-n", "--dry-run", action="store_true", help="say what would change, and change nothing")
    add_json(parser)


def run(call: Invocation) -> int:
    args = call.args
    options = HoldOptions(read_value(duration, args.duration, "--for"), read_value(reason, args.reason, "--reason"))
    return show(call, place_hold(call.layout, call.request(), args.names, options))
