"""Place and release holds. Neither restarts anything, or waits for the host's lock."""

from __future__ import annotations

import time
from collections.abc import Sequence

from .._base.clock import now
from .._base.errors import Fault, Refused, suggestion
from .._files.atomic import make_directory, write_file
from .._files.layout import Layout, connecting_user
from .._plan.request import Request
from .._session.report import Report
from .._settings.holds import HoldOptions
from .._state.documents import dump
from .._state.holds import WHOLE_HOST, Hold, hold_file, load_holds
from .._state.journal import Journal
from .._state.records import load_state


def place_hold(layout: Layout, request: Request, names: Sequence[str], options: HoldOptions) -> Report:
    """With no names it holds the whole host. A new hold replaces one's own, and never shortens someone else's."""
    who, holds = request.who or connecting_user(), load_holds(layout)
    until = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + options.hold_for))
    hold, report = Hold(who, now(), until, options.hold_reason), Report(check=request.check)
    for name in _subjects(layout, names):
        if (earlier := holds.get(name)) and earlier.who != who and earlier.since and earlier.until > until:
            report.notes.append(f"{_title(name)} is already {earlier}")
            continue
        report.add_change(f"hold {_title(name)}", str(hold))
        if not request.check:
            make_directory(layout.state, layout.account, 0o700)
            make_directory(hold_file(layout, name).parent, layout.account, 0o700)
            write_file(hold_file(layout, name), dump(hold), layout.account)
            Journal(layout, who, request.command, request.commit).add(_title(name), "held", str(hold))
    return report


def release_hold(layout: Layout, request: Request, names: Sequence[str]) -> Report:
    """With no names it releases the hold on the whole host, and leaves those on single brains."""
    holds, report = load_holds(layout), Report(check=request.check)
    journal = Journal(layout, request.who or connecting_user(), request.command, request.commit)
    for name in _subjects(layout, names):
        if hold := holds.pop(name, None):
            report.add_change(f"release {_title(name)}", f"it was {hold}")
            if not request.check:
                hold_file(layout, name).unlink(missing_ok=True)
                journal.add(_title(name), "released", f"it was {hold}")
        else:
            report.notes.append(f"There was no hold on {_title(name)}.")
    report.notes += holds.lines()
    return report


def _subjects(layout: Layout, names: Sequence[str]) -> list[str]:
    """A brain may be held before its first deploy, or before it is adopted, when only its data shows it."""
    known = {*load_state(layout.state / "state.json").instances, *(each.name for each in layout.host.instances)}
    known.update(path.name for path in layout.brain_data.glob("*") if "." not in path.name)
    if unknown := [name for name in names if name not in known]:
        raise Refused(Fault(name, "", f"this host has no such brain; {suggestion(name, known)}") for name in unknown)
    return list(dict.fromkeys(names)) or [WHOLE_HOST]


def _title(name: str) -> str:
    return "this host" if name == WHOLE_HOST else name
