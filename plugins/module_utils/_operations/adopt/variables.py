"""Trace each of a container's variables to the file that it came from, and keep those that came from none."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..._base.clock import epoch
from ..._docker.spec import Container
from ..._files.disk import Disk
from ..._files.envfile import EnvFile
from ..._settings.environment import is_secret, variables
from ..._settings.fields import Invalid
from .model import LegacyHost

_PLAIN_NAME = re.compile(r"(\w+_)?(LEVEL|MODE|FORMAT|DIR|PATH|FILE|PORT|TIMEOUT|INTERVAL|DEBUG|TZ|LANG)")
_PLAIN_VALUE = re.compile(r"|[01]|true|false|yes|no|on|off", re.IGNORECASE)


def as_docker_reads(text: str) -> dict[str, str]:
    """What `docker run --env-file` takes from a file that it accepts. Quotes, comments and blanks stay in a value."""
    lines = (line.removesuffix("\r").lstrip() for line in text.split("\n"))
    return dict(line.split("=", 1) for line in lines if "=" in line and not line.startswith("#"))


@dataclass(frozen=True)
class EnvSource:
    """An env file, as we read it and as `docker run --env-file` does."""

    path: Path
    values: Mapping[str, str]
    by_docker: Mapping[str, str]
    modified: float

    @classmethod
    def read(cls, path: Path, disk: Disk) -> EnvSource:
        """A file that cannot be read counts as empty here. The plan refuses it by line."""
        with suppress(Invalid):
            if found := disk.stat(path):
                text = disk.text(path) or ""
                return cls(path, EnvFile.parse(text).values, as_docker_reads(text), found.st_mtime)
        return cls(path, {}, {}, 0)


def labelled_secrets_file(legacy: LegacyHost, live: Container) -> Path | None:
    """The old script records a secrets file's place in a label, whose name is unknown."""
    for label, value in sorted(live.spec.labels.items()):
        path = legacy.layout.resolve(value)
        is_candidate = label.startswith("brain.") and path != legacy.layout.env_file
        if is_candidate and EnvSource.read(path, legacy.disk).values.keys() & legacy.given_env(live).keys():
            return path
    return None


def is_plain(key: str, value: str) -> bool:
    """Whether a variable may go into an inventory. In doubt it is a secret, and stays on the host."""
    if is_secret(key, declared_plain=True):
        return False
    harmless = _PLAIN_NAME.fullmatch(key) and re.fullmatch(r"[\w./+-]{1,20}|/[\w./-]+", value)
    return bool(not is_secret(key) or harmless or _PLAIN_VALUE.fullmatch(value))


def variables_in_no_file(
    legacy: LegacyHost, name: str, live: Container, shared: EnvSource, own: EnvSource, skip: Collection[str]
) -> dict[str, str]:
    """The variables that the container cannot have had from brain.env or from its own secrets file."""
    created = int(epoch(live.inspected["Created"]))
    holders = {key: source for source in (shared, own) for key in source.values}
    found = {}
    for key, value in legacy.given_env(live).items():
        source = holders.get(key)
        if key in skip or (source and source.values[key] == value):
            continue
        if source and source.by_docker.get(key) == value:
            legacy.explained.add((name, f"env:{key}"))
            legacy.note(
                name,
                f"{key} in {source.path} has quotes, blanks or a # comment that Docker kept in the value, "
                "and a recreate leaves them out",
                "none if they were never meant; else put the whole value, as it stands, in single quotes",
            )
        # A file that changed since may hold a rotated key, which the container's older value must not hide.
        elif source is None or (source is shared and source.modified < created):
            found[key] = value
    return found


def split_plain_from_secret(
    legacy: LegacyHost, name: str, values: Mapping[str, str], secrets_file: Path
) -> dict[str, str]:
    """Return the plain variables, for the inventory, and plan to save the rest in the secrets file."""
    plain: dict[str, str] = {}
    secret: dict[str, str] = {}
    for key, value in values.items():
        try:
            variables(for_one_brain=True)({key: value})
        except Invalid as invalid:
            legacy.explained.add((name, f"env:{key}"))
            problem = f"a recreate drops {key}, which only the container has: it {invalid.problems[0][1]}"
            legacy.note(name, problem, f"write it into {secrets_file} by hand, and remove `hold`", holds=True)
        else:
            (plain if is_plain(key, value) else secret)[key] = value
    keep_on_host(legacy, name, secret, secrets_file)
    return plain


def keep_on_host(legacy: LegacyHost, name: str, values: dict[str, str], path: Path) -> None:
    if values:
        legacy.values_to_save[name] = (path, values)
        legacy.note(
            name,
            f"only the container had {', '.join(values)}; adoption keeps that in {path}",
            "none, unless it was withdrawn on purpose: then delete the line",
        )
