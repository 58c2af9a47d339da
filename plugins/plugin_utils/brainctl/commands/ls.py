"""List the brains and memory as Docker has them. It probes nothing: `brainctl status` does."""

from __future__ import annotations

import argparse
from typing import Any

from ....module_utils._base.text import table
from ....module_utils._docker.engine import Listed
from ....module_utils._docker.fleet import CANDIDATE, instances_in
from ....module_utils._docker.spec import Binding, Spec
from ....module_utils._plan.https import stored_entries, urls_of
from ....module_utils._plan.ports import front_binding
from ....module_utils._session.session import Session
from ....module_utils._settings.contract import MEMORY
from ....module_utils._settings.values import boolean
from ....module_utils._state.records import InstanceRecord
from ....module_utils._tailscale.localapi import LocalApi
from ..invocation import Invocation
from ..parsers import add_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-q", "--quiet", action="store_true", help="print only the brains' names")
    add_json(parser)


def run(call: Invocation) -> int:
    with call.session(check=True) as session:
        rows = _rows(session)
    cells = (
        (row["container"], row["port"] or "", row["robot"], row["status"], f"{row['url']}{_marks(row)}".strip())
        for name, row in rows.items()
    )
    lines = table(("NAME", "PORT", "ROBOT", "STATUS", "URL"), cells)
    if call.args.quiet:
        lines = [name for name in rows if name != MEMORY]
    return call.console.result(lines, {"instances": rows})


def _marks(row: dict[str, Any]) -> str:
    return "".join(f"  ({mark})" for mark in ("primary", "hold") if row[mark])


def _rows(session: Session) -> dict[str, dict[str, Any]]:
    """One listing serves for all, since inspecting each container would take longer than the rest of the command."""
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
        "port": binding.port if binding else record.port,
        "robot": record.settings.get("robot") or listed.labels.get("brain.robot", ""),
        "robot_id": listed.labels.get("brain.robot_id", ""),
        "state": listed.state,
        "status": listed.status,
        **{key: boolean(record.settings.get(key, False)) for key in ("primary", "hold")},
    }
