"""What travels with a brain besides its data: its secrets file, its credential, and what the host recorded of it."""

from __future__ import annotations

import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..._base.errors import Fault, Refused
from ..._files.atomic import make_directory, write_file
from ..._files.claims import Ledger, fingerprint
from ..._files.envfile import EnvFile
from ..._files.layout import Layout
from ..._session.session import Session
from ..._settings.environment import KEY_PATH
from ..._settings.instance import Instance
from ..._state.identities import CredentialRecord
from ..._state.records import InstanceRecord


@dataclass
class Belongings:
    # The settings that it ran with, by which the new host knows whose data this is.
    settings: dict[str, Any]
    # The bytes that its data takes.
    size: int
    secrets: str | None = field(repr=False)
    # By key in the secrets file: who wrote its value, unless a person did.
    owners: dict[str, str]
    # By file name.
    keys: dict[str, str] = field(repr=False)
    credential: CredentialRecord | None


def _secrets_file(session: Session, name: str) -> Path:
    own = session.state.instances.get(name, InstanceRecord()).settings.get("secrets_file")
    return session.layout.secrets_file(Instance(name, secrets_file=own))


def _key_folder(layout: Layout, name: str) -> Path:
    return layout.secrets / "keys" / name


def collect(session: Session, name: str, size: int) -> Belongings:
    state, path = session.state, _secrets_file(session, name)
    text = path.read_text("utf-8-sig") if path.exists() else None
    values = EnvFile.parse(text).values
    ledger = Ledger(state.secret, values, state.claims.get(str(path), {}))
    files = [*_key_folder(session.layout, name).glob("*.json"), *filter(Path.is_file, [Path(values.get(KEY_PATH, ""))])]
    return Belongings(
        settings=state.instances[name].settings,
        size=size,
        secrets=text,
        owners={key: owner for key in values if (owner := ledger.owner(key))},
        keys={file.name: file.read_text("utf-8") for file in files},
        credential=state.features.identities.records.get(name),
    )


def secrets_fingerprint(session: Session, name: str) -> str:
    present = collect(session, name, 0)
    return fingerprint(session.state.secret, repr((present.secrets, sorted(present.keys.items()))))


def require_free(session: Session, instance: Instance) -> None:
    """Giving up a move removes what it brought, so nothing of another brain may be in those places."""
    layout = session.layout
    places = (layout.secrets_file(instance), _key_folder(layout, instance.name))
    if taken := [path for path in places if (any(path.iterdir()) if path.is_dir() else path.exists())]:
        raise Refused(Fault(instance.name, "", f"{path} exists on the new host; move it away") for path in taken)


def install(session: Session, instance: Instance, brought: Belongings) -> None:
    name, layout, state = instance.name, session.layout, session.state
    path, folder = layout.secrets_file(instance), _key_folder(layout, name)
    # The record comes first, since it tells `remove` where the secrets file is.
    settings = {key: value for key, value in brought.settings.items() if key != "secrets_file"}
    settings.update({"secrets_file": instance.secrets_file} if instance.secrets_file else {})
    state.instances[name] = InstanceRecord(port=state.instances.get(name, InstanceRecord()).port, settings=settings)
    session.save(force=True)
    for file, content in brought.keys.items():
        for directory in (layout.secrets, folder.parent, folder):
            make_directory(directory, layout.account, 0o700)
        write_file(folder / file, content, layout.account)
    if brought.secrets is not None:
        env = EnvFile.parse(brought.secrets)
        key = Path(env.values.get(KEY_PATH, "")).name
        edits = {KEY_PATH: str(folder / key)} if key in brought.keys else {}
        make_directory(path.parent, layout.account, 0o700)
        write_file(path, env.edited(edits), layout.account)
        state.claims[str(path)] = {
            key: [owner, fingerprint(state.secret, env.values[key])] for key, owner in brought.owners.items()
        }
    if brought.credential:
        files = {id_: file and str(folder / Path(file).name) for id_, file in brought.credential.files.items()}
        state.features.identities.records[name] = replace(brought.credential, files=files, moved_here=True)
    session.save()


def remove(session: Session, name: str) -> None:
    """Remove them from the host that the brain does not run on. Safe to repeat."""
    state = session.state
    if name not in state.instances:
        return
    path = _secrets_file(session, name)
    path.unlink(missing_ok=True)
    shutil.rmtree(_key_folder(session.layout, name), ignore_errors=True)
    state.claims.pop(str(path), None)
    images = state.features.images
    for section in (state.features.identities.records, images.pins, images.deferred, state.standing_notes):
        section.pop(name, None)
    del state.instances[name]
    session.save()
