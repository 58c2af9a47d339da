"""Find the brains that the inventory has moved from one host to another, from what each host says of itself."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from ..._base.errors import Fault
from ..._docker.fleet import survey
from ..._plan.request import Request
from ..._session.report import Report
from ..._session.session import Session
from ..._settings.contract import MEMORY
from ..._settings.host import Host
from ..._settings.instance import robot_id_of
from ..._state.moves import load_move, moving_names


@dataclass
class HostSurvey:
    # Each by instance name, with its robot id: those that the inventory wants here and that have no container, and
    # those that have a container here and that the inventory does not want here.
    missing: dict[str, str] = field(default_factory=dict)
    unwanted: dict[str, str] = field(default_factory=dict)
    # By instance name: the other host and the stamp of each move that has not been closed here.
    departures: dict[str, list[str]] = field(default_factory=dict)
    arrivals: dict[str, list[str]] = field(default_factory=dict)


@dataclass
class SurveyReport(Report):
    found: HostSurvey = field(default_factory=HostSurvey)

    def as_dict(self) -> dict[str, Any]:
        return {"survey": asdict(self.found)}


@dataclass(frozen=True)
class Move:
    name: str
    source: str
    destination: str
    stamp: str = ""


def wanted_on(host: Host) -> dict[str, str]:
    """The robot id of each brain that the run selects, or "" where only the host's manifest can tell."""
    selected = (each for each in host.present if host.selects(each.name))
    return {each.name: robot_id_of(each, each.robot) if each.robot or each.robot_id else "" for each in selected}


def survey_host(host: Host, request: Request) -> SurveyReport:
    with Session(host, replace(request, check=True)) as session:
        containers, present = survey(session.engine, host.prefix).containers, {each.name for each in host.present}
        present.update(each.renamed_from or "" for each in host.present)
        found = HostSurvey({name: robot_id for name, robot_id in wanted_on(host).items() if name not in containers})
        for name, live in containers.items():
            if name not in present and name != MEMORY:
                found.unwanted[name] = live.spec.env.get("ROBOT_ID", "")
        for name in moving_names(session.layout):
            if (record := load_move(session.layout, name)) and record.is_open:
                (found.departures if record.is_departure else found.arrivals)[name] = [record.other, record.stamp]
        return SurveyReport(found=found)


def open_moves(surveys: Mapping[str, HostSurvey]) -> list[Move]:
    """The moves that an earlier run began and did not close on both hosts."""
    found = []
    for host, own in surveys.items():
        found += [Move(name, host, other, stamp) for name, (other, stamp) in own.departures.items()]
        found += [Move(name, other, host, stamp) for name, (other, stamp) in own.arrivals.items()]
    return list(dict.fromkeys(found))


def waiting_moves(surveys: Mapping[str, HostSurvey], destination: str) -> tuple[list[Move], list[Fault]]:
    """A brain waits to be moved if another host has a container of its name and robot, and no longer wants it."""
    moves, faults = [], []
    for name, robot_id in surveys[destination].missing.items():
        sources = [host for host, own in surveys.items() if _is_same_robot(own.unwanted.get(name), robot_id)]
        rivals = [host for host, own in surveys.items() if _is_same_robot(own.missing.get(name), robot_id)]
        if len(sources) > 1:
            faults.append(Fault(name, "", f"{' and '.join(sources)} each have it; `brainctl down` all but one"))
        elif sources and len(rivals) > 1:
            faults.append(Fault(name, "", f"the inventory moves it to {' and '.join(rivals)}; list it on one host"))
        elif sources:
            moves.append(Move(name, sources[0], destination))
    return moves, faults


def _is_same_robot(found: str | None, wanted: str) -> bool:
    return found is not None and (found == wanted or not (found and wanted))
