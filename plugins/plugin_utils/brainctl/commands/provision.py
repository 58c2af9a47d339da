"""Give a brain a Google service account that reads only its own secrets. Running it again rotates the key.

The key and secrets/NAME.env are written on this host. A running brain goes on with its old key, which stays valid,
until it is restarted; --restart does that and then disables the old key. The operator's token comes from --token, else
BINABIK_OPERATOR_TOKEN, else `gcloud auth print-access-token`, and is never stored.

example:
  brainctl provision main --project-id acme-dev
"""

from __future__ import annotations

import argparse
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ....module_utils._base.errors import Fault, Refused
from ....module_utils._operations.identity.credentials import CredentialStorage
from ....module_utils._operations.identity.directory_storage import DirectoryStorage
from ....module_utils._operations.identity.host_storage import HostStorage
from ....module_utils._settings.identity import Identity
from ....module_utils._state.identities import CredentialRecord
from .. import provisioning
from ..changes import take_over
from ..invocation import Invocation, valid_name
from ..parsers import add_mission_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME")
    provisioning.add_options(parser, kind="brain", robot_id="the running brain's, else NAME")
    parser.add_argument("--restart", action="store_true", help="recreate the brain, then disable its old key")
    add_mission_options(parser)


def run(call: Invocation) -> int:
    args = call.args
    name = valid_name(args.name)
    with call.session(check=call.is_new_host) as session:
        brains = take_over(call, session)
        live = session.engine.inspect(session.layout.container(name))
    records = session.state.features.identities.records
    earlier = provisioning.settings_on_record(records.get(name)) or brains.get(name, {}).get("identity") or {}
    if earlier.get("store", "google") != "google":
        raise Refused([Fault(name, "", f"its identity is in {earlier['store']}; use the site and rotate playbooks")])
    running_id = live.spec.env.get("ROBOT_ID") if live else None
    robot_id = args.robot_id or running_id or earlier.get("robot_id") or name
    if running_id not in (None, robot_id) and args.kind == "brain":
        call.console.warnings.append(f"{name}: runs as {running_id}; give its next `up` --robot-id {robot_id}")
    storage: CredentialStorage = HostStorage(call.host(session.state, brains.values()), call.request())
    usual = _usual_project(records, storage.read([name]).instances[name].entries)
    if args.kind == "robot":
        # A robot's key must never reach the brain's secrets file.
        name, storage = robot_id, DirectoryStorage(session.layout.secrets / "robots")
        earlier = provisioning.settings_on_record(storage.read([name]).instances[name].record) or _without_account(
            earlier
        )
    identity = provisioning.identity_from(call, name, robot_id, earlier or usual)
    if args.kind == "brain":
        identity = _shared_with_siblings(call, identity, records, brains)
    return provisioning.provision_and_report(call, identity, storage, deploy=args.restart and args.kind == "brain")


def _shared_with_siblings(
    call: Invocation, identity: Identity, records: Mapping[str, CredentialRecord], brains: Mapping[str, Any]
) -> Identity:
    """Several brains on one robot are usual. On one host, and for one customer, they share its secrets by default."""
    place = (identity.robot_id, identity.project, identity.url)
    others = (record.identity for name, record in records.items() if name != identity.name)
    siblings = [one.name for one in others if (one.robot_id, one.project, one.url) == place]
    customers = {brains.get(name, {}).get("customer") for name in (identity.name, *siblings)}
    if not siblings or call.args.shared is False:
        return identity
    if len(customers) > 1:
        problem = f"{identity.robot_id} is the robot of {', '.join(siblings)}, which has another customer"
        raise Refused([Fault(identity.name, "--robot-id", problem)])
    if not identity.shared:
        call.console.warnings.append(
            f"{identity.name}: shares the secrets of robot {place[0]} with {', '.join(siblings)}"
        )
    return replace(identity, shared=True)


def _without_account(identity: dict[str, str]) -> dict[str, str]:
    return {key: identity[key] for key in ("project", "url", "site_id", "quota_project") if key in identity}


def _usual_project(records: Mapping[str, CredentialRecord], entries: Mapping[str, str]) -> dict[str, str]:
    """For a brain with no record: the project that the old tool gave it, or the one that all the others are in."""
    if project := entries.get("GOOGLE_SECRETS_PROJECT"):
        return {"project": project}
    places = {(one.identity.project, one.identity.url) for one in records.values() if one.identity.store == "google"}
    return dict(zip(("project", "url"), places.pop(), strict=True)) if len(places) == 1 else {}
