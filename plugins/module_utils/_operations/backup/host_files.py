"""The part `settings` of an archive: brain.env, and the files under <root>."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..._base.errors import BrainError
from ..._files.atomic import make_directory, write_file
from ..._files.disk import Disk
from ..._files.envfile import EnvFile
from ..._session.session import Session
from ..._settings.environment import is_secret
from ..._settings.fields import Invalid
from .archive import Archive
from .records import relocated

ENV_FILE = "brain.env"
# Everything else in the part lies under this name, at its path from <root>.
ROOT = "root/"
# A manifest should take its credentials from variables, but nothing makes it.
_LITERAL_CREDENTIAL = re.compile(
    r"""(header|event_secret)["']?\s*:(?![^\n,}]{0,200}\$\{)|://[^/\s]*@|://(?:[^\s"':]|:(?!//))*\?\w+=[^$]"""
)
_SHORTEST_RECOGNISED = 8


@dataclass
class Collected:
    files: dict[str, bytes] = field(default_factory=dict, repr=False)
    # Keys of brain.env and paths from <root>.
    withheld: list[str] = field(default_factory=list)
    elsewhere: list[Path] = field(default_factory=list)


def collect(session: Session, *, secrets: bool) -> Collected:
    layout, disk, found = session.layout, Disk(), Collected()
    try:
        hidden = _collect_env(session, disk, found, secrets=secrets)
        for path, is_private in dict(_files(session)).items():
            if not path.is_relative_to(layout.root):
                found.elsewhere += [path] if secrets or not is_private else []
            elif (content := disk.read(path)) is not None:
                name, text = str(path.relative_to(layout.root)), content.decode(errors="replace")
                tells = is_private or _LITERAL_CREDENTIAL.search(text) or any(value in text for value in hidden)
                if secrets or not tells:
                    found.files[ROOT + name] = content
                else:
                    found.withheld.append(name)
    except Invalid as invalid:
        raise BrainError(f"cannot back up the settings: {_explain(invalid, layout.env_file)}") from None
    return found


def _explain(invalid: Invalid, env_file: Path) -> str:
    """Only a line of the env file has a key; any other problem names its file itself."""
    return "; ".join(f"{env_file} {line} {why}" if line else why for line, why in invalid.problems)


def _collect_env(session: Session, disk: Disk, found: Collected, *, secrets: bool) -> list[str]:
    """Returns the values that were withheld."""
    path = session.layout.env_file
    if (content := disk.read(path)) is None:
        return []
    if secrets:
        found.files[ENV_FILE] = content
        return []
    # Comments stay behind too: an old key is often only commented out.
    values = EnvFile.parse(disk.text(path)).values
    hidden = {key: value for key, value in values.items() if is_secret(key, key in session.host.env)}
    found.files[ENV_FILE] = EnvFile().edited({key: values[key] for key in values if key not in hidden}).encode()
    found.withheld += hidden
    return [value for value in hidden.values() if len(value) >= _SHORTEST_RECOGNISED]


def _files(session: Session) -> Iterator[tuple[Path, bool]]:
    """Each file, and whether it exists to hold secrets. Those come last, and so have the last word."""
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
            path = layout.env_file if name == ENV_FILE else layout.root / name.removeprefix(ROOT)
            if name.endswith(".env"):
                content = relocated(session, archive.header, content)
            present = disk.read(path)
            if name == ENV_FILE and not archive.header["secrets"] and present is not None:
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
