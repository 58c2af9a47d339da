"""List, prove or forget the backups in the host's restic repository.

`prove` fetches the newest backup and checks it, touching no brain. `forget` deletes every backup of the named brains
or of a customer, for good.
"""

from __future__ import annotations

import argparse
from collections import defaultdict

from ....module_utils._base.errors import Fault, Refused
from ....module_utils._base.text import name_some, table
from ....module_utils._operations.backup.repository import Repository, name_of, stored_repository
from ....module_utils._operations.backup.restic import Snapshot
from ....module_utils._session.report import Report
from ....module_utils._state.backups import BRAINS
from ..invocation import Invocation
from ..parsers import add_change_options

NO_REPOSITORY = "this host has no backup repository; set brain_backup_repository and run site"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=("list", "prove", "forget"), default="list", help="default: list")
    parser.add_argument("names", nargs="*", metavar="NAME", help="brains, `memory`, or companion systems")
    parser.add_argument("--customer", default="", metavar="NAME", help="this customer's brains and files")
    parser.add_argument("--all-hosts", action="store_true", help="other hosts' backups in the same repository too")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask before forgetting")
    add_change_options(parser)


def run(call: Invocation) -> int:
    args = call.args
    repository = _repository(call, check=call.dry_run)
    which = {"names": args.names, "customer": args.customer, "every_host": args.all_hosts}
    if args.action == "list":
        return _show(call, repository.snapshots(**which))
    done = Report()
    if args.action == "prove":
        for system in args.names or [BRAINS]:
            done.absorb(repository.prove(system))
    else:
        if call.asks_first:
            call.console.say(*_repository(call, check=True).forget(**which).lines())
            call.console.confirm("Delete these backups for good?")
        done = repository.forget(**which)
    data = {"dry_run": call.dry_run, "actions": done.actions(), "notes": done.notes}
    return call.console.result(
        done.lines() or ([] if done.errors else ["No backup matches."]), data, done.warnings, done.errors
    )


def _repository(call: Invocation, *, check: bool) -> Repository:
    if repository := stored_repository(call.host(), call.request(check=check)):
        return repository
    raise Refused([Fault("", "", NO_REPOSITORY)])


def _show(call: Invocation, snapshots: list[Snapshot]) -> int:
    backups = defaultdict(list)
    for each in snapshots:
        backups[each.time, each.host].append(each)
    rows = [
        (
            *key,
            name_some([each.tags.get("customer", "") for each in group]),
            name_some([name_of(each) or each.tags["part"] for each in group]),
        )
        for key, group in backups.items()
    ]
    lines = table(("TIME", "HOST", "CUSTOMERS", "HOLDS"), rows) if rows else ["No backup matches."]
    return call.console.result(lines, {"snapshots": [vars(each) for each in snapshots]})
