"""Bring back the data in an archive. Each brain is stopped for its turn, and its present data is set aside.

On a new host, `brainctl restart NAME...` then starts the brains with the settings that they had.
"""

from __future__ import annotations

import argparse
from pathlib import Path

from ....module_utils._base.errors import Fault, Refused
from ....module_utils._operations.backup.repository import located, stored_repository
from ....module_utils._operations.backup.restore import RestoreReport, restore
from ..invocation import Invocation
from ..parsers import add_change_options, add_mission_options
from ..variables import absolute


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "archive", metavar="ARCHIVE", help="`latest`, a time in UTC, a path, or a name in <shared>/backups"
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="only these brains' data; `memory` names memory's")
    parser.add_argument("--replace-settings", action="store_true", help="also replace settings files that differ")
    parser.add_argument(
        "--from", dest="origin", default="", metavar="HOST", help="let this other host's archive replace data here"
    )
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask first")
    add_change_options(parser)
    add_mission_options(parser)


def run(call: Invocation) -> int:
    args = call.args
    host = call.host(only=args.names)
    repository = stored_repository(host, call.request())
    label = repository.label if repository else ""
    word = absolute(args.archive) if "/" in args.archive or Path(args.archive).is_file() else args.archive

    def attempt(archive: str, *, check: bool) -> RestoreReport:
        request = call.request(check=check)
        done = restore(
            host, request, archive, replace_settings=args.replace_settings, label=label, restore_from=args.origin
        )
        if not done.parts:
            raise Refused(Fault(name, "", "is not in this backup") for name in args.names or ["data"])
        return done

    with located(host, repository, word, origin=args.origin) as archive:
        if call.asks_first:
            call.console.say(*attempt(archive, check=True).lines())
            call.console.confirm("Restore?")
        done = attempt(archive, check=call.dry_run)
    parts = {part: {"result": result, "detail": detail} for part, (result, detail) in done.parts.items()}
    data = {"changed": done.changed, "dry_run": call.dry_run, "parts": parts, "notes": done.notes}
    return call.console.result(done.lines(), data, done.warnings, done.errors)
