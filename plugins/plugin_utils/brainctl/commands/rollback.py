"""Put brains back on the image that they ran before, where they stay until the next update that names them.

With no name it takes back the latest rollout, from every brain that it reached.

A brain keeps its present data. An old image refuses data that a newer one has migrated, and --snapshot then also brings
back the data from before the update. What was written since is set aside, not deleted.
"""

from __future__ import annotations

import argparse

from ....module_utils._operations.images.rollback import rollback
from ....module_utils._session.session import Session
from ....module_utils._settings.contract import MEMORY
from ..changes import Brains, Change, keep_stop_timeouts, prepare_change, show
from ..invocation import Invocation, require_known
from ..parsers import add_change_options, add_mission_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="NAME", help="only these, held or not; `memory` names memory")
    parser.add_argument("--to", default="", metavar="ID", help="the start of a kept image's id, to go further back")
    parser.add_argument("--snapshot", action="store_true", help="also bring back the data that it had on that image")
    add_change_options(parser)
    add_mission_options(parser)


def run(call: Invocation) -> int:
    args = call.args

    def describe(_: Session, brains: Brains) -> Change:
        require_known(args.names, {*brains, MEMORY})
        return Change(brains, args.names)

    with call.session(check=call.is_new_host) as session:
        prepare_change(call, session, describe)
        report = rollback(session, to=args.to, snapshot=args.snapshot)
        keep_stop_timeouts(session, report)
    return show(call, report, args.names)
