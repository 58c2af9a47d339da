"""The options of backup and restore. Each is the inventory variable `brain_<name>` and the module option `<name>`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from .._errors import Fault, Refused
from .._settings import values
from .._settings.fields import read_settings, setting, settings_of

T = TypeVar("T")


@dataclass(frozen=True)
class BackupOptions:
    backup_directory: str = setting(values.absolute_path, "Where archives go. Default: <shared>/backups.", "")
    backup_secrets: bool = setting(values.boolean, "Put secrets in the archive.", False)
    backup_fetch_to: str = setting(values.text, "A directory on the controller to copy the archive to.", "")


@dataclass(frozen=True)
class RestoreOptions:
    restore_archive: str = setting(values.text, "The archive on the host: a path, or a name in <shared>/backups.", "")
    restore_upload: str = setting(values.text, "The archive on the controller.", "")
    restore_replace_settings: bool = setting(values.boolean, "Also replace settings files that differ.", False)


def names_of(section: type) -> tuple[str, ...]:
    return tuple(each.name for each in settings_of(section))


def read_options(section: type[T], given: Mapping[str, Any]) -> T:
    found, problems = read_settings(section, {name: given.get(name) for name in names_of(section)})
    if problems:
        raise Refused(Fault("", f"brain_{key}", problem) for key, problem in problems)
    return section(**found)
