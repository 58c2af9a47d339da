"""Stop a brain gracefully and remove its container. Its data and its port are kept for the next `up`.

Memory goes with the last brain that uses it.
"""

from __future__ import annotations

import argparse

from ....module_utils._base.errors import Fault, Refused
from ....module_utils._session.session import Session
from ....module_utils._settings.contract import MEMORY
from .. import reverts
from ..changes import Brains, Change, containers_in, make_change
from ..invocation import Invocation, require_known
from ..parsers import add_change_options, add_mission_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="+", metavar="NAME")
    add_change_options(parser)
    add_mission_options(parser)


def run(call: Invocation) -> int:
    names = call.args.names
    if MEMORY in names:
        raise Refused([Fault(MEMORY, "", "is not a brain; use `brainctl memory down`")])

    def describe(session: Session, brains: Brains) -> Change:
        require_known(names, {*containers_in(session), *session.state.instances} - {MEMORY})
        brains.update({name: {"name": name, "state": "absent"} for name in names})
        return Change(
            brains, names, warnings=[line for name in names for line in reverts.after_down(session.state, name)]
        )

    return make_change(call, describe)
