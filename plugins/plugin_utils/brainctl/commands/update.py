"""Pull the host repository and the checkouts, build, and recreate brains with their stored settings.

With no name it takes every brain that is not held, and memory, and asks first at a terminal. The others keep running
on their old image. One brain goes first, and if it fails it is put back and the rest are left alone.

examples:
  brainctl update --dry-run
  BRAIN_STOP_TIMEOUT=90 brainctl update main lab
"""

from __future__ import annotations

import argparse

from ....module_utils._base.errors import BrainError
from ....module_utils._base.text import name_some
from ....module_utils._plan.images import affected
from ....module_utils._session.session import Session
from ....module_utils._settings.contract import MEMORY
from ..changes import Change, aim, keep_stop_timeouts, show, take_over
from ..invocation import Invocation, require_known
from ..parsers import add_change_options, add_rebuild


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="NAME", help="only these, held or not; `memory` names memory")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask first")
    parser.add_argument("--no-pull", action="store_true", help="ship what is checked out now")
    add_rebuild(parser)
    add_change_options(parser, touches_memory=True)
    text = "a dry run that also asks the remotes, and says what would change in each brain"
    parser.add_argument("--plan", action="store_true", help=text)


def run(call: Invocation) -> int:
    args, agreed = call.args, None
    args.dry_run |= args.plan
    if (args.dry_run and not args.plan) or (call.asks_first and not args.names):
        # Nobody else should have to wait while a person thinks.
        with call.session(check=True) as session:
            agreed, left = _select(call, session, quiet=True)
        if args.dry_run:
            lines = [*_scope(agreed, left), "This was a dry run; --plan also shows what a pull would bring."]
            return call.console.result(lines, {"dry_run": True, "affected": agreed, "unaffected": left})
        call.console.say(*_scope(agreed, left))
        call.console.confirm("A restart ends a running mission. Update them?")
    from ....module_utils._operations.images.update import update

    with call.session(check=call.is_new_host) as session:
        names, left = _select(call, session)
        if agreed is None:
            call.console.say(*_scope(names, left))
        elif newcomers := sorted(set(names) - set(agreed)):
            raise BrainError(f"{name_some(newcomers)} came up since you were asked; run it again")
        report = update(session, pull=not args.no_pull, force=args.rebuild)
        keep_stop_timeouts(session, report)
    return show(call, report)


def _select(call: Invocation, session: Session, *, quiet: bool = False) -> tuple[list[str], dict[str, str]]:
    brains = take_over(call, session, quiet=quiet)
    require_known(call.args.names, {*brains, MEMORY})
    aim(call, session, Change(brains, call.args.names))
    return affected(session.host)


def _scope(names: list[str], left: dict[str, str]) -> list[str]:
    unaffected = ", ".join(f"{name} ({why})" for name, why in left.items())
    return [f"Affected: {', '.join(names) or 'none'}", f"Unaffected: {unaffected or 'none'}"]
