"""End the hold on these brains, or with no name the hold on the whole host. The next run applies what was deferred."""

from __future__ import annotations

import argparse

from ....module_utils._operations.holds import release_hold
from ..changes import show
from ..invocation import Invocation
from ..parsers import add_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("-n", "--dry-run", action="store_true", help="say what would change, and change nothing")
    add_json(parser)


def run(call: Invocation) -> int:
    return show(call, release_hold(call.layout, call.request(), call.args.names))
