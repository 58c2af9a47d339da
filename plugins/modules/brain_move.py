#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: brain_move
short_description: Take one step of a brain's move between two hosts (internal)
version_added: 0.2.0
description:
  - A step that is delegated reads the settings of the host that it runs on.
  - The steps C(find) and C(refuse) run on the controller, and read the results of C(survey).
extends_documentation_fragment: binabik.brain._module.brain_move
"""

EXAMPLES = r"""
- name: Ask a host which brains it has and lacks
  binabik.brain.brain_move:
    step: survey
"""

RETURN = r"""
survey:
  description: The brains that the host lacks, those that its inventory no longer wants, and its open moves.
  returned: by the step C(survey)
  type: dict
moves:
  description: The moves to this host that are waiting. C(open) has those that an earlier run left to be closed.
  returned: by the step C(find)
  type: list
  elements: dict
belongings:
  description: The brain's secrets and records, encrypted with O(key).
  returned: by the step C(send)
  type: str
arrived:
  description: Whether the brain runs on the new host.
  returned: by the step C(close_arrival)
  type: bool
"""


from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..module_utils._ansible.host_module import Call, run_on_host
from ..module_utils._ansible.options import Options, option
from ..module_utils._ansible.results import result_of
from ..module_utils._ansible.sealing import mask_reply, unmask_reply
from ..module_utils._files.jsonfile import shaped
from ..module_utils._operations.move.arrival import Arrival
from ..module_utils._operations.move.belongings import Belongings
from ..module_utils._operations.move.departure import Departure
from ..module_utils._operations.move.survey import Move, survey_host
from ..module_utils._session.report import Report
from ..module_utils._session.session import Session
from ..module_utils._settings.host import Host

_ON_OLD_HOST = ("send", "stop_and_send", "close_departure")
_ON_NEW_HOST = ("receive", "receive_and_start", "close_arrival")
OPTIONS = Options(
    Host,
    step=option(
        "str", "What to do.", required=True, choices=["survey", "find", "refuse", *_ON_OLD_HOST, *_ON_NEW_HOST]
    ),
    surveys=option("list", "The results of C(survey), for C(find) and C(refuse).", elements="dict"),
    move=option("dict", "One of the moves that C(find) returns."),
    key=option("str", "A random value for this run, which encrypts the brain's secrets in transit.", no_log=True),
    belongings=option("str", "What C(send) returned, for C(receive)."),
    arrived=option("bool", "What C(close_arrival) returned, for C(close_departure).", default=False),
    packed=option("str", "Where the action plugin has put the data. Leave it out."),
)


def _on_old_host(departure: Departure, params: Any, report: Report) -> dict[str, Any]:
    if params["step"] == "close_departure":
        departure.close(report, arrived=params["arrived"])
        return {}
    more = {"packed": str(departure.packed)}
    if params["step"] == "send":
        more["belongings"] = mask_reply(asdict(departure.send()), _pad(params))
    else:
        departure.stop_and_send(report)
    return more


def _on_new_host(arrival: Arrival, params: Any, report: Report) -> dict[str, Any]:
    if params["step"] == "close_arrival":
        return {"arrived": arrival.close(report)}
    if params["step"] == "receive":
        arrival.receive(shaped(unmask_reply(params["belongings"], _pad(params)), Belongings), Path(params["packed"]))
    else:
        report.absorb(arrival.receive_and_start(Path(params["packed"])))
    return {}


def _pad(params: Any) -> str:
    return f"{params['key']} {params['move']['name']} {params['move']['stamp']}"


def _take_step(call: Call) -> Report | dict[str, Any]:
    if call.params["step"] == "survey":
        return survey_host(call.host, call.request)
    move, report = Move(**call.params["move"]), Report()
    with Session(call.host, call.request) as session:
        if call.params["step"] in _ON_OLD_HOST:
            more = _on_old_host(Departure(session, move), call.params, report)
        else:
            more = _on_new_host(Arrival(session, move), call.params, report)
        # Only the brain that moves is this step's concern.
        session.blocked.clear()
        session.add_notices(report)
    return result_of(report, **more)


def main() -> None:
    run_on_host(OPTIONS, "move", _take_step)


if __name__ == "__main__":
    main()
