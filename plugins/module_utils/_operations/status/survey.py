"""The status of a whole host. It takes no lock and changes nothing, so it also works during a deploy."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

from ..._base.errors import BrainError, Fault, Refused, Unprepared, suggestion
from ..._deploy.probe import TIMEOUT
from ..._docker.engine import EngineError
from ..._docker.spec import Container
from ..._plan.drift import differences, is_managed
from ..._plan.https import callback_url, stored_entries, urls_of
from ..._plan.memory import uses_memory
from ..._plan.model import Observed, Plan
from ..._plan.planner import make_plan
from ..._plan.request import Request
from ..._session.missions import activities
from ..._session.observe import observe, resolve_robots
from ..._session.prerequisites import missing_libraries
from ..._session.session import Session
from ..._settings.contract import GATEWAY_NAME, MEMORY
from ..._settings.host import Host
from ..._settings.status import BROKEN
from ..._settings.values import is_ip_address
from ..._state.holds import load_holds
from ..._state.journal import Journal
from ..._state.pins import pin_of
from ..backup.exchange import NOT_STARTED
from ..backup.parts import instance_of
from .diagnose import diagnose
from .evidence import Evidence, Prober
from .findings import make_finding
from .log_parser import LogSummary
from .report import BrainStatus, HostStatus
from .upkeep import add_upkeep

_LOG_LINES = 8


def survey(
    host: Host, only: Collection[str] = (), timeout: float = TIMEOUT, *, from_inventory: bool = False
) -> HostStatus:
    """A name in `only` must be on this host; one in `host.only` may be on another.

    `from_inventory` says that `host` holds all that the inventory declares, so that staleness is judged against it.
    Whatever is wrong with the host itself is a finding, and never an exception.
    """
    status = HostStatus()
    try:
        session = Session(replace(host, only=()), Request(check=True, command="status", from_inventory=from_inventory))
        _open(session, status)
        observed = observe(session)
    except (BrainError, OSError) as error:
        status.findings.append(make_finding("host_unreadable", why=error))
        status.errors.append(str(error))
        return status
    plan = make_plan(session.layout, session.request, observed)
    rows = _probe(session, observed, _names(host, observed, only), plan, timeout)
    status.memory = rows.pop(MEMORY, None)
    status.brains, status.notes = list(rows.values()), _notes(plan)
    status.notes += [f"{name}: {reason}" for name, reason in session.blocked.items()]
    add_upkeep(session, status)
    return status


def _open(session: Session, status: HostStatus) -> None:
    """Read as much of the state as is whole. A check session holds nothing, so it needs no closing."""
    try:
        session.__enter__()
    except BrainError as error:
        if isinstance(error, Unprepared) and not _engine_answers(session):
            raise
        status.findings.append(make_finding("state_unreadable", why=error))


def _engine_answers(session: Session) -> bool:
    with suppress(EngineError):
        if not missing_libraries():
            session.engine.connect()
            return True
    return False


def _probe(
    session: Session, observed: Observed, names: list[str], plan: Plan, timeout: float
) -> dict[str, BrainStatus]:
    containers = {name: live for name, live in observed.fleet.containers.items() if name in names}
    brains = {name: live for name, live in containers.items() if name != MEMORY}
    with ThreadPoolExecutor(1) as pool:
        missions = pool.submit(activities, session.engine, session.host.contract, brains)
        evidence = Prober(session.engine, session.host, observed.fleet, timeout).gather(containers)
    with suppress(BrainError, OSError):  # Without the journal, a restore looks like a crash.
        _note_restores(evidence, session.journal)
    addresses = _addresses(observed, containers)
    rows = {}
    for name in names:
        if name in evidence:
            rows[name] = diagnose(name, evidence[name], addresses)
        else:
            rows[name] = BrainStatus(name, "missing", findings=[make_finding("missing")])
    for name, activity in missions.result().items():
        rows[name].mission, rows[name].busy_since = activity.state, activity.since
    _add_settings(rows, session)
    _add_urls(rows, observed)
    _add_staleness(rows, plan)
    for name in rows.keys() & {*session.unfinished, *session.damaged_swaps}:
        rows[name].findings.append(make_finding("deploy_unfinished"))
    session.redactor.add(*plan.secrets)
    for name in (name for name in evidence if rows[name].verdict == BROKEN):
        _add_log(rows[name], session, evidence[name].live)
    return rows


def _names(host: Host, observed: Observed, only: Collection[str]) -> list[str]:
    containers = observed.fleet.containers
    known = dict.fromkeys([*(instance.name for instance in host.present), *sorted(containers)])
    if any(uses_memory(live.spec) for live in containers.values()):
        known[MEMORY] = None
    if unknown := next((name for name in only if name not in known and name != MEMORY), None):
        raise Refused([Fault(unknown, "", f"this host has no such brain; {suggestion(unknown, known)}")])
    wanted = only or host.only or known
    return [name for name in known if name in wanted]


def _note_restores(evidence: Mapping[str, Evidence], journal: Journal) -> None:
    """Whatever starts a brain writes its journal line afterwards, so a line after the start is about that start."""
    looks_crashed = {
        name: each for name, each in evidence.items() if isinstance(each.log, LogSummary) and each.log.interrupted
    }
    awaiting_start = set()
    for entry in journal.entries() if looks_crashed else ():
        name, what = instance_of(entry["subject"]) or entry["subject"], entry["what"]
        if name not in looks_crashed:
            continue
        if what == NOT_STARTED:
            awaiting_start.add(name)
        elif what.startswith("restored") or (name in awaiting_start and what in ("created", "recreated", "started")):
            awaiting_start.discard(name)
            looks_crashed[name].restored = entry["when"].removesuffix("Z") >= looks_crashed[name].live.started_at[:19]
    # These were started by hand.
    for name in awaiting_start:
        looks_crashed[name].restored = True


def _addresses(observed: Observed, containers: Mapping[str, Container]) -> dict[str, list[str]]:
    """The planner has resolved the inventory's robots. A container may have another."""
    robots = {live.spec.env.get("ROBOT_HOST", "").strip("[]") for live in containers.values()}
    others = {robot for robot in robots - {"", GATEWAY_NAME, *observed.addresses} if not is_ip_address(robot)}
    return {**observed.addresses, **resolve_robots(others, observed.tailnet)}


def _add_settings(rows: Mapping[str, BrainStatus], session: Session) -> None:
    """The customer and the holds. The inventory's word comes before what the host remembers."""
    settings = {name: record.settings for name, record in session.state.instances.items()}
    settings.update({each.name: {"customer": each.customer, "hold": each.hold} for each in session.host.present})
    holds = load_holds(session.layout)
    for name, row in rows.items():
        row.customer = str(settings.get(name, {}).get("customer") or "")
        if hold := holds.on(name):
            row.held = f"{hold} (since {hold.since})" if hold.since else str(hold)
        elif settings.get(name, {}).get("hold"):
            row.held = "held by its settings (hold: true)"


def _add_urls(rows: Mapping[str, BrainStatus], observed: Observed) -> None:
    entries, tailnet = stored_entries(observed.state.serve), observed.tailnet
    specs = {name: live.spec for name, live in observed.fleet.containers.items() if name in rows}
    # Anyone may read Serve, so who may edit it is no obstacle here.
    readable = replace(tailnet, obstacle="") if tailnet and tailnet.name else tailnet
    urls, direct = urls_of(specs, readable, entries), urls_of(specs, None, {})
    served = {name for name, _ in entries.values()}
    for name, url in urls.items():
        rows[name].url = url
        rows[name].callback = "" if name == MEMORY else callback_url(specs[name], url)
        if tailnet and name in served and url == direct[name]:
            rows[name].findings.append(make_finding("https_missing"))


def _add_staleness(rows: Mapping[str, BrainStatus], plan: Plan) -> None:
    for step in plan.steps:
        if (row := rows.get(step.name)) is None or step.live is None:
            continue
        row.image = plan.record_of(step.name).image or step.live.spec.image
        if step.desired and is_managed(plan, step.name, step.live):
            row.stale = list(
                dict.fromkeys(each.cause for each in differences(plan, step.name, step.desired, step.live))
            )


def _add_log(row: BrainStatus, session: Session, live: Container) -> None:
    session.hide_secrets_of(live)
    # An unreadable log is a finding already. A loop's newest start may have said nothing yet.
    with suppress(EngineError):
        row.log = session.engine.logs(live, tail=_LOG_LINES, this_start=row.container != "looping")


def _notes(plan: Plan) -> list[str]:
    state = plan.observed.state
    pinned = [f"{name}: pinned, {pin.why}" for name in state.instances if (pin := pin_of(state, name))]
    return [
        *plan.standing_notes.lines(),
        *pinned,
        *(f"site would refuse to run: {fault}" for fault in dict.fromkeys(plan.faults)),
    ]
