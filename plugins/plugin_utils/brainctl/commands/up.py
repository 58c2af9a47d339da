"""Start a brain. On a name that exists, replace its flags and recreate it once it is idle.

If the new container does not become ready, the old one comes back.

examples:
  brainctl up main --robot rap-1.example.ts.net --port 8100 --primary
  brainctl up lab --robot lab-pc --profile r1pro --set agent.max_llm_steps=30
  brainctl up acme --robot rap-1 --no-models --memory-scoped --limits memory=2g,cpus=1.5
"""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

from ....module_utils._base.errors import Fault, Refused
from ....module_utils._files.disk import Disk
from ....module_utils._plan.manifests import Manifests
from ....module_utils._session.prerequisites import layout_of
from ....module_utils._session.session import Session
from ....module_utils._settings import values
from ....module_utils._settings.environment import TENANT_KEYS
from ....module_utils._settings.fields import Invalid
from ....module_utils._settings.instance import Instance, robot_id_of
from ....module_utils._state.identities import CredentialRecord
from ....module_utils._state.records import InstanceRecord
from .. import flags, reverts
from ..changes import Brains, Change, make_change
from ..invocation import Invocation, valid_name
from ..parsers import add_change_options
from ..variables import absolute


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s NAME [flags]"
    parser.add_argument("name", metavar="NAME", help="names the container and the data directory")
    add_change_options(parser, deploys=True)
    parser.add_argument("--claim", action="store_true", help="hand it the data that another customer left under NAME")
    flags.add_flags(parser)


def run(call: Invocation) -> int:
    try:
        return make_change(call, lambda session, brains: _describe(call, session, brains))
    except Refused as refusal:
        raise Refused(_by_flag(fault, call.args.name) for fault in refusal.faults) from None


def _by_flag(fault: Fault, name: str) -> Fault:
    key, _, inner = fault.key.partition(".")
    if fault.subject != name or key not in flags.SETTINGS:
        return fault
    return replace(fault, key=f"{flags.flag_of(key)} {inner}".strip())


def _describe(call: Invocation, session: Session, brains: Brains) -> Change:
    name = valid_name(call.args.name)
    given = flags.given_settings(call.args, session.host.contract)
    _resolve_paths(given, session)
    before = session.state.instances.get(name, InstanceRecord()).settings
    settings = {"name": name, **flags.merged(before, given, call.args.unset)}
    warnings = _take_tenant_from_shell(call, settings) + _choose_robot_id(session, settings)
    if settings.get("primary"):
        warnings += _demote(session, brains, name)
    brains = {**brains, name: settings}
    warnings += reverts.after_up(session.state, layout_of(call.host(session.state, brains.values())), name)
    return Change(brains, [name], {"restart": {name: "brainctl up"}}, warnings)


def _resolve_paths(given: dict[str, Any], session: Session) -> None:
    """A relative path is the working directory's if it is there. Otherwise the engine looks in the root."""
    for key, path in given.items():
        if flags.SETTINGS[key].parse is values.path and Path(path).is_file():
            is_a_name = key == "manifest" and "/" not in path and session.layout.manifest(path).exists()
            given[key] = path if is_a_name else absolute(path)


def _take_tenant_from_shell(call: Invocation, settings: dict[str, Any]) -> list[str]:
    warnings = []
    for key, variable in TENANT_KEYS.items() if settings.get("memory") != "none" else ():
        value = call.environ.get(variable)
        if value and settings.setdefault(key, value) != value and getattr(call.args, key) is None:
            warnings.append(f"{settings['name']}: it keeps its {key}, whatever {variable} says; change it with --{key}")
    return warnings


def _choose_robot_id(session: Session, settings: dict[str, Any]) -> list[str]:
    name, warnings = settings["name"], []
    instance = Instance(name, settings.get("robot"), settings.get("robot_id"), manifest=settings.get("manifest"))
    robot = Manifests(session.layout, Disk()).robot(instance)
    try:
        robot_id = robot_id_of(instance, robot)
    except Invalid:
        # The old tool's default, which an inventory refuses.
        robot_id = settings["robot_id"] = str(robot).partition(".")[0]
        warnings.append(f"{name}: robot id {robot_id} is a guess from {robot}; give the robot's own with --robot-id")
    made_for = session.state.features.identities.records.get(name, CredentialRecord()).identity
    if made_for and made_for.robot_id != robot_id and "identity" not in settings:
        problem = (
            f"is {robot_id}, and its identity reads only the secrets of {made_for.robot_id}; "
            f"give that id, or first run `brainctl provision {name} --robot-id {robot_id}`"
        )
        raise Refused([Fault(name, "robot_id", problem)])
    return warnings


def _demote(session: Session, brains: Brains, name: str) -> list[str]:
    """Only Serve knows which brain is the primary, so the former one need not restart."""
    warnings = []
    for other, settings in brains.items():
        if other != name and values.boolean(settings.pop("primary", False)):
            managed = (session.state.instances[other].inventory or {}).get("primary")
            until = ", until the next site run" if managed else ""
            warnings.append(f"{other}: no longer the primary{until}")
    return warnings
