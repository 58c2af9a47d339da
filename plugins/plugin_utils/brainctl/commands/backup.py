"""Save the brains' data, memory's data and the host's settings. Nothing is stopped.

The backup goes to the host's restic repository if `site` has set one up, and otherwise into a tar archive.
"""

from __future__ import annotations

import argparse
from functools import partial

from ....module_utils._base.errors import BrainError, Fault, Refused
from ....module_utils._operations.backup.backup import back_up
from ....module_utils._operations.backup.repository import Repository, stored_repository
from ....module_utils._operations.companions.systems import back_up_installed, installed
from ....module_utils._session.report import Report
from ....module_utils._state.backups import BRAINS
from ..invocation import Invocation, require_known
from ..parsers import add_change_options
from ..variables import absolute
from .backups import NO_REPOSITORY


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="NAME", help="only these brains' data; `memory` names memory's")
    parser.add_argument(
        "--to", type=absolute, metavar="DIR", help="write a tar archive there (default <shared>/backups)"
    )
    parser.add_argument("--secrets", action="store_true", help="include brain.env and secrets/, unencrypted")
    parser.add_argument(
        "--scheduled", action="store_true", help="as the timer does: the companions too, and weekly a proof of restore"
    )
    add_change_options(parser)


def run(call: Invocation) -> int:
    args = call.args
    host, request = call.host(only=args.names), call.request()
    repository = None if args.to else stored_repository(host, request)
    if args.scheduled:
        if not repository or args.names:
            raise Refused(
                [Fault("", "--scheduled", "takes no NAME and no --to" if args.names or args.to else NO_REPOSITORY)]
            )
        return _run_scheduled(call, repository)
    done = (
        repository.save_brains()
        if repository
        else back_up(host, request, directory=args.to or "", secrets=args.secrets)
    )
    if not done.changed:
        require_known(args.names, call.state.instances.keys() - args.names)
    data = {"dry_run": call.dry_run, **done.as_dict(), "path": done.path, "notes": done.notes}
    return call.console.result(done.lines(), data, done.warnings, done.errors)


def _run_scheduled(call: Invocation, repository: Repository) -> int:
    """One system's failure does not keep the others from being saved."""
    host, request = call.host(), call.request()
    jobs = {BRAINS: repository.save_brains}
    for system in installed(host):
        write = partial(back_up_installed, host, request, system, label=repository.label)
        jobs[system] = partial(repository.save, system, write)
    total, lines = Report(), []
    for save in jobs.values():
        try:
            done = save()
            lines += done.body()
            total.absorb(done)
        except BrainError as error:
            total.errors.append(str(error))
    if not call.dry_run:
        total.absorb(repository.maintain(jobs))
    return call.console.result([*lines, *total.notes], {"notes": total.notes}, total.warnings, total.errors)
