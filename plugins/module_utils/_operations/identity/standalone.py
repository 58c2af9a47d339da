"""Identities and provider keys without an inventory, for the modules `google_*` and `infisical_*`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..._base.clock import DAY
from ..._base.errors import Fault, Refused
from ..._secret_backends.connect import open_store
from ..._secret_backends.interface import parse_location, principals_of
from ..._settings.identity import Identity, identity_conflicts, parse_identity
from .directory_storage import DirectoryStorage
from .job import IdentityReport, Job
from .provider_keys import SecretsReport, parse_secrets
from .provision import provision


def converge_identities(
    place: Mapping[str, Any], operator_auth: Mapping[str, str], options: Mapping[str, Any], check: bool
) -> IdentityReport:
    """`place` has the keys of an `identity:` mapping that the whole list shares: store, project, url and so on."""
    present, absent = _parse_identities(place, options)
    if options["key_dir"]:
        job = Job(
            present, {place["store"]: operator_auth}, {one.name: one for one in absent}, check, options["take_over"]
        )
        storage = DirectoryStorage(Path(options["key_dir"]), options["owner"] or "")
        return provision(replace(job, rotate=options["rotate"]), storage)
    store, owner, report = open_store(parse_location(place), operator_auth), options["owner"], IdentityReport()
    principals = principals_of(present)
    take_over = [*options["take_over"], *(identity.name for identity in absent)]
    accounts = store.ensure(principals, owner=owner, check=check, take_over=take_over) if present else []
    accounts += store.remove(absent, owner=owner, check=check) if absent else []
    for account in accounts:
        report.add_account(account)
        if account.identity in present:
            report.identities[account.identity.name] = {"account": account.id}
    return report


def converge_secrets(
    place: Mapping[str, Any], operator_auth: Mapping[str, str], options: Mapping[str, Any], check: bool
) -> SecretsReport:
    secrets, faults = parse_secrets(options["secrets"])
    if options["grace_days"] < 0:
        faults.append(Fault("", "grace_days", "must not be negative"))
    if faults:
        raise Refused(faults)
    store, report = open_store(parse_location(place), operator_auth), SecretsReport(check=check)
    grace = options["grace_days"] * DAY
    report.add_results(store.write_secrets(secrets, check=check, grace=grace, overwrite=options["overwrite"]))
    return report


def _parse_identities(place: Mapping[str, Any], options: Mapping[str, Any]) -> tuple[list[Identity], list[Identity]]:
    parse_location(place)
    faults = []
    if not options["key_dir"] and (options["rotate"] or not options["owner"]):
        faults.append(Fault("", "key_dir", "is needed to rotate" if options["rotate"] else "or owner is required"))
    if not re.fullmatch(r"[\w .:@()-]{0,80}", options["owner"] or "", re.ASCII):
        faults.append(Fault("", "owner", "must be a host's name, of at most 80 characters"))
    found: dict[str, dict[str, Identity]] = {"present": {}, "absent": {}}
    for number, entry in enumerate(options["identities"], 1):
        rest = {key: value for key, value in entry.items() if value is not None}
        name, state = rest.pop("name", None), rest.pop("state", "present")
        robot_id, kind = rest.pop("robot_id", name), rest.pop("kind", "brain")
        if not all(isinstance(one, str) and re.fullmatch(r"\w[\w-]{0,62}", one, re.ASCII) for one in (name, robot_id)):
            faults.append(Fault(f"identity {number}", "", "needs a name and robot_id of letters, digits, - and _"))
        elif state not in ("present", "absent") or kind not in ("brain", "robot"):
            faults.append(Fault(name, "", "state is present or absent, and kind is brain or robot"))
        elif name in found["present"] or name in found["absent"]:
            faults.append(Fault(name, "name", "is listed twice"))
        else:
            defaults = {"account": f"robot-{robot_id}"} if kind == "robot" else {}
            identity, more = parse_identity({**defaults, **rest, **place}, name=name, robot_id=robot_id)
            faults += [*more, *(Fault(name, key, "is an option of the module") for key in rest.keys() & place.keys())]
            if identity:
                found[state][name] = replace(identity, kind=kind)
    kept = {identity.address for identity in found["present"].values()}
    faults += [
        Fault(name, "account", "is also present") for name, one in found["absent"].items() if one.address in kept
    ]
    if faults := [*faults, *identity_conflicts(found["present"])]:
        raise Refused(faults)
    return list(found["present"].values()), list(found["absent"].values())
