"""List the brains and memory as Docker has them, and who is busy or held. `brainctl status` also probes them."""

from __future__ import annotations

import argparse
from typing import Any

from ....module_utils._base.parallel import in_parallel
from ....module_utils._base.redact import one_line
from ....module_utils._base.text import table
from ....module_utils._docker.engine import Listed
from ....module_utils._docker.fleet import CANDIDATE, instances_in
from ....module_utils._docker.spec import Binding, Spec
from ....module_utils._plan.https import stored_entries, urls_of
from ....module_utils._plan.ports import front_binding
from ....module_utils._session.missions import Activity, activities
from ....module_utils._session.session import Session
from ....module_utils._settings.contract import MEMORY
from ....module_utils._settings.values import boolean
from ....module_utils._state.holds import load_holds
from ....module_utils._state.records import InstanceRecord
from ....module_utils._tailscale.localapi import LocalApi
from ..invocation import Invocation
from ..parsers import add_json

# Looking for a mission starts a process in each brain, which would make a long list slow.
_MOST_ASKED = 12


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-q", "--quiet", action="store_true", help="print only the brains' names")
    text = f"look for missions even with more than {_MOST_ASKED} brains"
    parser.add_argument("--missions", action="store_true", help=text)
    add_json(parser)


def run(call: Invocation) -> int:
    with call.session(check=True) as session:
        rows = _rows(session)
        if call.args.quiet:
            return call.console.result([name for name in rows if name != MEMORY], {"instances": rows})
        holds = load_holds(session.layout)
        asks = call.args.missions or len(rows.keys() - {MEMORY}) <= _MOST_ASKED
        for name, activity in _activities(session, rows).items() if asks else ():
            rows[name].update(activity=activity.state, busy_since=activity.since)
    for name, row in rows.items():
        row["held"] = str(holds.on(name) or "")
    cells = (
        (
            row["container"],
            row["port"] or "",
            row["robot"],
            row["status"],
            _activity(row),
            f"{row['url']}{_marks(row)}".strip(),
        )
        for name, row in rows.items()
    )
    lines = [*table(("NAME", "PORT", "ROBOT", "STATUS", "MISSION", "URL"), cells), "", *map(one_line, holds.lines())]
    if not asks:
        lines.append("Add --missions to see who is busy.")
    return call.console.result(lines, {"instances": rows})


def _activities(session: Session, rows: dict[str, dict[str, Any]]) -> dict[str, Activity]:
    names = [name for name, row in rows.items() if name != MEMORY and row["state"] in ("running", "paused")]
    inspected = in_parallel(lambda name: session.engine.inspect(rows[name]["id"]), names, 2)
    brains = {name: container for name, container in zip(names, inspected, strict=True) if container}
    return activities(session.engine, session.host.contract, brains)


def _activity(row: dict[str, Any]) -> str:
    return f"{row['activity']} since {row['busy_since']}" if row["busy_since"] else str(row["activity"])


def _marks(row: dict[str, Any]) -> str:
    return "".join(f"  ({mark})" for mark in ("primary", "hold", "held") if row[mark])


def _rows(session: Session) -> dict[str, dict[str, Any]]:
    host, everything = session.host, session.containers()
    found = instances_in(everything, host.prefix)
    by_name = {listed.name: listed for listed in everything}
    for name in session.unfinished:
        if (candidate := by_name.get(host.prefix + name + CANDIDATE)) and (candidate.active or name not in found):
            found[name] = candidate
    specs = {name: Spec("", {}, (), listed.ports, None) for name, listed in found.items()}
    tailnet = LocalApi(host.tailscale_socket).observe(session.layout.account.name)
    entries = stored_entries(session.state.serve)
    urls = urls_of(specs, tailnet, entries)
    rows = {}
    for name in sorted(found, key=lambda name: (name == MEMORY, name)):
        record = session.state.instances.get(name, InstanceRecord())
        rows[name] = {"container": host.prefix + name, **_row(found[name], record, front_binding(specs[name]))}
        rows[name].update(url=urls.get(name, ""), primary=rows[name]["primary"] or entries.get(443, [""])[0] == name)
        if name in session.unfinished:
            rows[name]["status"] += ", deploy not finished"
    return rows


def _row(listed: Listed, record: InstanceRecord, binding: Binding | None) -> dict[str, Any]:
    return {
        "id": listed.id,
        "activity": "",
        "busy_since": "",
        "port": binding.port if binding else record.port,
        "robot": record.settings.get("robot") or listed.labels.get("brain.robot", ""),
        "robot_id": listed.labels.get("brain.robot_id", ""),
        "state": listed.state,
        "status": listed.status,
        **{key: boolean(record.settings.get(key, False)) for key in ("primary", "hold")},
    }
