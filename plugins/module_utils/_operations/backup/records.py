"""What a host's state remembers of each brain, carried in an archive's header to a host that does not know it."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict
from typing import Any

from ..._files.jsonfile import shaped
from ..._session.observe import listeners
from ..._session.session import Session
from ..._state.identities import CredentialRecord
from ..._state.records import InstanceRecord
from ..identity.directory_storage import machine_name


def remembered(session: Session, names: Collection[str], *, credentials: bool) -> dict[str, Any]:
    """What a new host needs to run these brains as before, those that no inventory lists included."""
    records = session.state.instances
    identities = session.state.features.identities.records if credentials else {}
    return {
        name: {
            **{key: getattr(records[name], key) for key in ("port", "settings", "inventory")},
            "credentials": asdict(identities[name]) if name in identities else None,
        }
        for name in names
        if name in records and records[name].settings
    }


def remember(session: Session, header: Mapping[str, Any], names: Collection[str]) -> None:
    """Record the brains that this host does not know, each with its old port if that is free here."""
    state = session.state
    taken = {binding.port for binding in listeners()} | {record.port for record in state.instances.values()}
    for name, old in header["instances"].items():
        if name in names and name not in state.instances:
            port = None if old["port"] in taken else old["port"]
            state.instances[name] = InstanceRecord(port=port, settings=old["settings"], inventory=old["inventory"])
            if old["credentials"] and not session.host.only:
                # The old host stays the account's owner, since it may still run: two would revoke each other's keys.
                identities = state.features.identities
                identities.owner = identities.owner or machine_name(session.layout.state)
                record = json.loads(relocated(session, header, json.dumps(old["credentials"]).encode(), _in_json))
                identities.records.setdefault(name, shaped(record, CredentialRecord))
    session.save()


def _in_json(text: str) -> bytes:
    return json.dumps(text)[1:-1].encode()


def relocated(
    session: Session, header: Mapping[str, Any], content: bytes, spelt: Callable[[str], bytes] = os.fsencode
) -> bytes:
    """Key files are named by absolute path, and <root> may be elsewhere on this host."""
    return content.replace(spelt(f"{header['root']}/secrets/"), spelt(f"{session.layout.secrets}/"))
