"""Pull the host repository and the checkouts, build, and recreate brains with their stored settings.

With no name it takes every brain that is not held, and memory, and asks first at a terminal. With names, the others
keep running on their old image, and memory is restarted only if it is down or has a new image. One brain goes first,
and if it fails it is put back and the rest are left alone.

examples:
  brainctl update --dry-run
  BRAIN_STOP_TIMEOUT=90 brainctl update main lab
"""

from __future__ import annotations

import argparse

from ....module_utils._base.errors import BrainError
from ....module_utils._base.text import name_some
from ....module_utils._plan.images import affected, memory_may_follow
from ....module_utils._session.session import Session
from ....module_utils._settings.contract import MEMORY
from ....module_utils._settings.host import Host
from ..changes import Brains, Change, aim, keep_stop_timeouts, prepare_change, show, take_over
from ..invocation import Invocation, require_known
from ..parsers import add_change_options, add_rebuild


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="NAME", help="only these, held or not; `memory` names memory")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask first")
    parser.add_argument("--no-pull", action="store_true", help="ship what is checked out now")
    add_rebuild(parser)
    add_change_options(parser, deploys=True)
    text = "a dry run that also asks the remotes, and says what would change in each brain"
    parser.add_argument("--plan", action="store_true", help=text)


def run(call: Invocation) -> int:
    from ....module_utils._operations.images.update import update

    args, agreed = call.args, None
    args.dry_run |= args.plan

    def describe(_: Session, brains: Brains) -> Change:
        require_known(args.names, {*brains, MEMORY})
        return Change(brains, args.names)

    if (args.dry_run and not args.plan) or (call.asks_first and not args.names):
        # Nobody else should have to wait while a person thinks.
        with call.session(check=True) as session:
            aim(call, session, describe(session, take_over(call, session, quiet=True)))
            agreed, left = _affected(session.host)
        if args.dry_run:
            lines = [*_scope(agreed, left), "This was a dry run; --plan also shows what a pull would bring."]
            return call.console.result(lines, {"dry_run": True, "affected": agreed, "unaffected": left})
        call.console.say(*_scope(agreed, left))
        call.console.confirm("Update them?")
    with call.session(check=call.is_new_host) as session:
        prepare_change(call, session, describe)
        names, left = _affected(session.host)
        if agreed is None:
            call.console.say(*_scope(names, left))
        elif newcomers := sorted(set(names) - set(agreed)):
            raise BrainError(f"{name_some(newcomers)} came up since you were asked; run it again")
        report = update(session, pull=not args.no_pull, force=args.rebuild, with_memory=True)
        keep_stop_timeouts(session, report)
    return show(call, report)


def _affected(host: Host) -> tuple[list[str], dict[str, str]]:
    names, left = affected(host)
    return names, {**left, MEMORY: "unless it is down or has a new image"} if memory_may_follow(host) else left


def _scope(names: list[str], left: dict[str, str]) -> list[str]:
    unaffected = ", ".join(f"{name} ({why})" for name, why in left.items())
    return [f"Affected: {', '.join(names) or 'none'}", f"Unaffected: {unaffected or 'none'}"]
