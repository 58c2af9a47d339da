"""List what takes space and is not in use, or delete some of it. With no NAME and no --all, nothing is deleted."""

from __future__ import annotations

import argparse

from ....module_utils._operations.clean import CleanReport, clean
from ....module_utils._settings.clean import KINDS_IN_BULK, CleanOptions
from ..invocation import Invocation
from ..parsers import add_change_options, count
from ..variables import absolute


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="NAME", help="delete these, by their names in the listing")
    text = f"delete every item of a kind: {', '.join(KINDS_IN_BULK)}; repeatable"
    parser.add_argument("--all", action="append", default=[], choices=KINDS_IN_BULK, metavar="KIND", help=text)
    parser.add_argument("--older-than", type=count, default=0, metavar="DAYS", help="with --all, only items this old")
    parser.add_argument("--archives", type=absolute, metavar="DIR", help="where backups are (default <shared>/backups)")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask first")
    add_change_options(parser)


def run(call: Invocation) -> int:
    args = call.args
    options = CleanOptions(tuple(args.names), tuple(args.all), args.older_than)

    def attempt(*, check: bool) -> CleanReport:
        return clean(call.host(), call.request(check=check), options, args.archives or "")

    if (args.names or args.all) and call.asks_first and (preview := attempt(check=True)).deleted:
        call.console.say(*preview.lines())
        call.console.confirm("Delete for good?")
        # Only what was shown, although a deploy may have set more aside while we asked.
        options = CleanOptions(clean_names=tuple(item.name for item in preview.deleted))
    report = attempt(check=call.dry_run)
    data = {**report.as_dict(), "changed": report.changed, "dry_run": call.dry_run}
    return call.console.result(report.lines(), data, report.warnings, report.errors)
