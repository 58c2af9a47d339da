"""Probe each brain, its robot and memory now, and explain what is wrong. It changes nothing and waits for no lock.

It exits 0 if all are alive, 3 if one is degraded and 4 if one is broken.
"""

from __future__ import annotations

import argparse

from ....module_utils._operations.status.survey import survey
from ....module_utils._settings.contract import MEMORY
from ....module_utils._settings.fields import Invalid
from ....module_utils._settings.values import number
from ..changes import containers_in, stored_brains
from ..console import BROKEN, DEGRADED, DONE
from ..invocation import Invocation, require_known
from ..parsers import add_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="NAME", help="only these brains")
    parser.add_argument("--timeout", type=_seconds, default=3.0, metavar="S", help="seconds for a probe (default 3)")
    add_json(parser)


def _seconds(word: str) -> float:
    try:
        return number(0.1, 600)(word)
    except Invalid as invalid:
        raise argparse.ArgumentTypeError(str(invalid)) from None


def run(call: Invocation) -> int:
    names = call.args.names
    with call.session(check=True) as session:
        running = containers_in(session)
        brains = stored_brains(session, {*running, *names})
    require_known(names, {*running, *brains, MEMORY})
    found = survey(call.host(session.state, brains.values()), only=names, timeout=call.args.timeout)
    status = {"degraded": DEGRADED, "broken": BROKEN}.get(found.verdict, DONE)
    return call.console.result(found.lines(), found.document(), status=status)
