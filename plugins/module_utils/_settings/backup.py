"""The options of backup and restore. Each is the inventory variable `brain_<name>` and the module option `<name>`."""

from __future__ import annotations

from dataclasses import dataclass

from . import values
from .fields import setting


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
