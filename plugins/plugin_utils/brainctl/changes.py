"""Change some of a host's brains, starting from the settings that its state remembers."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from ...module_utils._base.text import name_some
from ...module_utils._deploy.converge import converge_in, plan_for
from ...module_utils._docker.engine import Listed
from ...module_utils._docker.fleet import instances_in
from ...module_utils._docker.spec import PREFIX_LABEL
from ...module_utils._files.claims import fingerprint
from ...module_utils._plan.model import CHANGES, SWAPS
from ...module_utils._session.report import Report
from ...module_utils._session.session import Session
from ...module_utils._settings.contract import MEMORY
from ...module_utils._settings.validate import parse_host
from .console import DONE, DRY_RUN, INTERRUPTED
from .invocation import Invocation

Brains = dict[str, dict[str, Any]]


@dataclass
class Change:
    # The settings of every brain that has a container or is to get one.
    brains: Brains
    names: list[str]
    # Further fields of the engine's request.
    request: dict[str, Any] = field(default_factory=dict)
    # Said only if the change goes through.
    warnings: list[str] = field(default_factory=list)


Describe = Callable[[Session, Brains], Change]


def listed_in(session: Session) -> dict[str, Listed]:
    return instances_in(session.containers(), session.host.prefix)


def containers_in(session: Session) -> list[str]:
    return sorted({*listed_in(session), *session.unfinished})


def stored_brains(session: Session, names: Iterable[str]) -> Brains:
    records = session.state.instances
    return {
        name: dict(records[name].settings)
        for name in names
        if name != MEMORY and name in records and records[name].settings
    }


def take_over(call: Invocation, session: Session, *, quiet: bool = False) -> Brains:
    """The stored settings of each brain that has a container. Those that the old script started are adopted first."""
    listed = listed_in(session)
    if any(PREFIX_LABEL not in each.labels for each in listed.values()):
        _adopt(call, session, quiet=quiet)
    brains = stored_brains(session, sorted({*listed, *session.unfinished}))
    if unknown := sorted(listed.keys() - brains.keys() - {MEMORY}):
        call.console.warnings.append(f"{name_some(unknown)}: no settings are stored for it; `brainctl export` says why")
    return brains


def _adopt(call: Invocation, session: Session, *, quiet: bool) -> None:
    from ...module_utils._operations.adopt.takeover import adopt_in, unadopted

    if unadopted(session):
        # Ignore this command's BRAIN_STOP_TIMEOUT, or the next `site` would see a change in every brain.
        usual = parse_host(session.host.declared).stop_timeout
        session.retarget(replace(session.host, stop_timeout=usual), session.request)
        adoption = adopt_in(session)
        if adoption.adopted and not quiet:
            call.console.say(*adoption.lines())
        session.retarget(call.host(session.state), session.request)


def aim(call: Invocation, session: Session, change: Change) -> None:
    """Point the session at the changed settings, which validates them."""
    host = call.host(session.state, change.brains.values(), change.names)
    session.retarget(host, replace(session.request, **change.request))


def prepare_change(call: Invocation, session: Session, describe: Describe) -> Change:
    """Validate the change, then recover from an interrupted run, and point the session at the change."""
    change = describe(session, take_over(call, session))
    aim(call, session, change)
    if session.needs_recovery():
        from ...module_utils._deploy.recovery import recover

        recover(session)
        # A deploy that recovery finished has changed the stored settings.
        change = describe(session, take_over(call, session))
        aim(call, session, change)
    return change


def make_change(call: Invocation, describe: Describe) -> int:
    """Deploy the change that `describe` returns. It is called under the lock, so it sees the latest settings."""
    if not call.dry_run and call.is_new_host:
        with call.session(check=True) as preview:
            aim(call, preview, describe(preview, {}))
            plan_for(preview)
    with call.session() as session:
        change = prepare_change(call, session, describe)
        report = converge_in(session)
        keep_stop_timeouts(session, report)
    if not report.failed and not report.missing_prerequisites:
        report.warnings += change.warnings
    return show(call, report, change.names)


def keep_stop_timeouts(session: Session, report: Report) -> None:
    """A container stores the BRAIN_STOP_TIMEOUT that it was made with. That is no reason for `site` to restart it."""
    usual = parse_host(session.state.settings).stop_timeout
    if report.check or session.host.stop_timeout <= usual:
        return
    for row in report.rows:
        if row.action in SWAPS and not row.error and (record := session.state.instances.get(row.name)):
            record.baseline["stop_timeout"] = fingerprint(session.state.secret, repr(str(usual)))
    session.save()


def show(call: Invocation, report: Report, names: Iterable[str] | None = None) -> int:
    """With `names`, brains that were neither named nor changed are left out."""
    if names is not None:
        named = set(names)
        report.rows = [row for row in report.rows if row.name in named or row.action in CHANGES]
    if report.missing_prerequisites and not report.check:
        report.errors.append("nothing was changed; run the site playbook on this host first")
    lines = [*report.lines(), DRY_RUN] if report.check else report.lines()
    data = {**report.as_dict(), "changed": report.changed, "dry_run": report.check, "notes": report.notes}
    return call.console.result(lines, data, report.warnings, report.errors, INTERRUPTED if call.interrupted else DONE)
