"""Probe each brain, its robot and memory now, and explain what is wrong. It changes nothing and waits for no lock.

It exits 0 if all are alive, 3 if one is degraded and 4 if one is broken.
"""

from __future__ import annotations

import argparse
from contextlib import suppress

from ....module_utils._base.errors import BrainError, Fault, Refused
from ....module_utils._operations.status.metrics import metrics_text
from ....module_utils._operations.status.survey import survey
from ....module_utils._settings.fields import Invalid
from ....module_utils._settings.host import Host
from ....module_utils._settings.values import number
from ....module_utils._state.records import State
from ..changes import containers_in, stored_brains
from ..console import BROKEN, DEGRADED, DONE, FAILED
from ..invocation import Invocation
from ..parsers import add_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="NAME", help="only these brains")
    parser.add_argument("--timeout", type=_seconds, default=3.0, metavar="S", help="seconds for a probe (default 3)")
    parser.add_argument("--prometheus", action="store_true", help="print metrics, and exit 0 whatever the verdict")
    add_json(parser)


def _seconds(word: str) -> float:
    try:
        return number(0.1, 600)(word)
    except Invalid as invalid:
        raise argparse.ArgumentTypeError(str(invalid)) from None


def run(call: Invocation) -> int:
    if call.args.prometheus and call.args.json:
        raise Refused([Fault("", "", "give --prometheus or --json, not both")])
    host = _stored_host(call)
    found = survey(host, only=call.args.names, timeout=call.args.timeout)
    if call.args.prometheus:
        print(metrics_text(found, host.prefix), end="")
        return DONE
    status = {"degraded": DEGRADED, "broken": BROKEN}.get(found.verdict, DONE)
    return call.console.result(found.lines(), found.document(), status=FAILED if found.errors else status)


def _stored_host(call: Invocation) -> Host:
    """As many of the stored settings as agree with each other. The other brains are probed all the same."""
    state, host = State(), call.host(State())
    brains = []
    with suppress(BrainError):
        state, host = call.state, call.host()
        with call.session(check=True) as session:
            brains = list(stored_brains(session, {*containers_in(session), *call.args.names}).values())
    with suppress(Refused):
        return call.host(state, brains)
    accepted: list[object] = []
    for brain in brains:
        with suppress(Refused):
            host = call.host(state, [*accepted, brain])
            accepted.append(brain)
    return host
