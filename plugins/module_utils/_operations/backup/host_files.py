"""What an archive holds besides data: brain.env, the files under <root>, and each brain's record in the state."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from ..._base.errors import BrainError
from ..._files.atomic import make_directory, write_file
from ..._files.disk import Disk
from ..._files.envfile import EnvFile
from ..._files.jsonfile import Damaged, check_format, load_stored, shaped
from ..._session.observe import listeners
from ..._session.session import Session
from ..._settings.environment import is_secret
from ..._settings.fields import Invalid
from ..._state.documents import FORMAT, dump
from ..._state.identities import CredentialRecord
from ..._state.records import InstanceRecord, State
from ..identity.directory_storage import machine_name
from .archive import Archive, Metadata, SavedInstance

ENV_FILE = "brain.env"
# A file under <root> lies under this name, at its path from there.
ROOT = "root/"
# Only a backup to a repository has these.
STATE, JOURNAL = "state/state.json", "state/journal.jsonl"
_MAX_JOURNAL_BYTES = 16 * 2**20
# A manifest should take its credentials from variables, but nothing enforces that.
_LITERAL_CREDENTIAL = re.compile(
    r"""(header|event_secret)["']?\s*:(?![^\n,}]{0,200}\$\{)|://[^/\s]*@|://(?:[^\s"':]|:(?!//))*\?\w+=[^$]"""
)
_SHORTEST_SECRET = 8


@dataclass
class Collected:
    files: dict[str, bytes] = field(default_factory=dict, repr=False)
    # Keys of brain.env and paths from <root>.
    withheld: list[str] = field(default_factory=list)
    # Files outside <root>, which an archive cannot hold.
    elsewhere: list[Path] = field(default_factory=list)


def collect(session: Session, *, secrets: bool) -> Collected:
    layout, disk, collected = session.layout, Disk(), Collected()
    try:
        hidden = _collect_env(session, disk, collected, secrets=secrets)
        for path, is_private in dict(_files(session)).items():
            if not path.is_relative_to(layout.root):
                collected.elsewhere += [path] if secrets or not is_private else []
            elif (content := disk.read(path)) is not None:
                name, text = str(path.relative_to(layout.root)), content.decode(errors="replace")
                has_secret = is_private or _LITERAL_CREDENTIAL.search(text) or any(value in text for value in hidden)
                if secrets or not has_secret:
                    collected.files[ROOT + name] = content
                else:
                    collected.withheld.append(name)
    except Invalid as invalid:
        raise BrainError(f"cannot back up the settings: {_explain(invalid, layout.env_file)}") from None
    return collected


def _explain(invalid: Invalid, env_file: Path) -> str:
    """Only a line of the env file has a key; any other problem names its file itself."""
    return "; ".join(f"{env_file} {line} {why}" if line else why for line, why in invalid.problems)


def _collect_env(session: Session, disk: Disk, collected: Collected, *, secrets: bool) -> list[str]:
    """Returns the values that were withheld."""
    path = session.layout.env_file
    if (content := disk.read(path)) is None:
        return []
    if secrets:
        collected.files[ENV_FILE] = content
        return []
    # Comments are left out too: an old key is often only commented out.
    values = EnvFile.parse(disk.text(path)).values
    hidden = {key: value for key, value in values.items() if is_secret(key, key in session.host.env)}
    collected.files[ENV_FILE] = EnvFile().edited({key: values[key] for key in values if key not in hidden}).encode()
    collected.withheld += hidden
    return [value for value in hidden.values() if len(value) >= _SHORTEST_SECRET]


def _files(session: Session) -> Iterator[tuple[Path, bool]]:
    """Each file, and whether it exists to hold secrets. A file that is listed twice counts as the later."""
    layout = session.layout
    declared = [record.settings for record in session.state.instances.values()]
    declared += [dict(instance.declared) for instance in session.host.present]
    public = [*layout.robots.rglob("*"), *(layout.root / "prompts").rglob("*")]
    public += [layout.manifest(each["manifest"]) for each in declared if each.get("manifest")]
    public += [layout.resolve(each["profiles_file"]) for each in declared if each.get("profiles_file")]
    private = [*layout.secrets.rglob("*")]
    private += [layout.resolve(each["secrets_file"]) for each in declared if each.get("secrets_file")]
    for paths, is_private in ((public, False), (private, True)):
        yield from ((path, is_private) for path in sorted(paths) if path.is_file() and path != layout.env_file)


def plan_files(session: Session, archive: Archive) -> dict[Path, bytes]:
    """The content for each file that is missing here or differs."""
    layout, disk, wanted = session.layout, Disk(), {}
    try:
        for name, content in archive.settings.items():
            if name in (STATE, JOURNAL):
                continue
            path = layout.env_file if name == ENV_FILE else layout.root / name.removeprefix(ROOT)
            if name.endswith(".env"):
                old, new = map(os.fsencode, _secrets_directories(session, archive.metadata))
                content = content.replace(old, new)
            present = disk.read(path)
            if name == ENV_FILE and not archive.metadata.secrets and present is not None:
                # The archive has only some of the keys, so the others must stay.
                here, there = EnvFile.parse(disk.text(path)), _values_in(archive, content)
                values = here.values
                changes = {key: value for key, value in there.items() if values.get(key) != value}
                content = here.edited(changes).encode() if changes else present
            if content != present:
                wanted[path] = content
    except Invalid as invalid:
        raise BrainError(
            f"cannot restore the settings: {_explain(invalid, layout.env_file)}. Nothing was changed."
        ) from None
    return wanted


def _values_in(archive: Archive, content: bytes) -> dict[str, str]:
    try:
        return EnvFile.parse(content.decode()).values
    except (Invalid, UnicodeDecodeError):
        raise BrainError(f"the {ENV_FILE} in {archive.path} is damaged; use another. Nothing was changed.") from None


def write_files(session: Session, files: Mapping[Path, bytes], aside: Path) -> None:
    """Write each file, after copying any that it replaces into `aside`."""
    layout, account = session.layout, session.layout.account
    for path, content in files.items():
        if path.exists():
            copy = aside / (ENV_FILE if path == layout.env_file else path.relative_to(layout.root))
            make_directory(copy.parent, account)
            write_file(copy, path.read_bytes(), account)
        make_directory(layout.secrets, account, 0o700)
        make_directory(path.parent, account, 0o700 if path.is_relative_to(layout.secrets) else 0o755)
        write_file(path, content, account)
        session.journal.add(str(path), "restored")


def saved_instances(session: Session, names: Collection[str], *, credentials: bool) -> dict[str, SavedInstance]:
    identities = session.state.features.identities.records if credentials else {}
    return {
        name: SavedInstance(record.port, record.settings, record.inventory, identities.get(name))
        for name, record in session.state.instances.items()
        if name in names and record.settings
    }


def state_files(session: Session) -> dict[str, bytes]:
    files = {STATE: dump(session.state).encode()}
    if session.journal.path.exists():
        with session.journal.path.open("rb") as file:
            file.seek(max(os.fstat(file.fileno()).st_size - _MAX_JOURNAL_BYTES, 0))
            files[JOURNAL] = file.read()
    return files


def rebuilt_state(session: Session, archive: Archive, label: str) -> State | None:
    """The archive's state, for a host that was lost and is being rebuilt under its name. None for any other host.

    It keeps ports, accounts, key ages and which secrets were replaced, and drops what was about the old engine.
    """
    if STATE not in archive.settings or session.host.only or session.state.instances or archive.metadata.host != label:
        return None
    old_root, new_root = (
        json.dumps(f"{root}/")[1:-1].encode() for root in (archive.metadata.root, session.layout.root)
    )
    try:
        written_as, stored = load_stored(archive.settings[STATE].replace(old_root, new_root))
        check_format("the backup's state", written_as, FORMAT)
        old: State = shaped(stored, State)
    except Damaged as damage:
        raise BrainError(f"the backup's state is {damage}; choose another. Nothing was changed.") from None
    here = session.state
    return replace(
        old,
        settings=here.settings,
        instances={
            name: InstanceRecord(each.port, each.address, each.settings, each.inventory)
            for name, each in old.instances.items()
        },
        serve=here.serve,
        requested_images=here.requested_images,
        features=replace(
            old.features,
            images=here.features.images,
            brain_v42=here.features.brain_v42,
            agentibrain=here.features.agentibrain,
        ),
    )


def adopt_state(session: Session, archive: Archive, state: State) -> None:
    session.state = state
    session.save()
    journal = session.journal.path
    own = journal.read_bytes() if journal.exists() else b""
    write_file(journal, archive.settings.get(JOURNAL, b"") + own, session.layout.account)


def record_instances(session: Session, metadata: Metadata, names: Collection[str]) -> None:
    """Record the restored brains that this host does not know, each with its old port if that is free here."""
    state, identities = session.state, session.state.features.identities
    taken = {binding.port for binding in listeners()} | {record.port for record in state.instances.values()}
    for name, saved in metadata.instances.items():
        if name not in names or name in state.instances:
            continue
        port = None if saved.port in taken else saved.port
        state.instances[name] = InstanceRecord(port=port, settings=saved.settings, inventory=saved.inventory)
        if saved.credentials and not session.host.only:
            # The old host stays the account's owner, since it may still run: two would revoke each other's keys.
            identities.owner = identities.owner or machine_name(session.layout.state)
            old, new = (json.dumps(path)[1:-1] for path in _secrets_directories(session, metadata))
            moved = json.loads(json.dumps(asdict(saved.credentials)).replace(old, new))
            identities.records.setdefault(name, shaped(moved, CredentialRecord))
    session.save()


def _secrets_directories(session: Session, metadata: Metadata) -> tuple[str, str]:
    """On the old host, and on this one. Key files are named by absolute path, and <root> may differ."""
    return f"{metadata.root}/secrets/", f"{session.layout.secrets}/"
