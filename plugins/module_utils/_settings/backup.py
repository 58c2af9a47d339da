"""The options of backup and restore. Each is the inventory variable `brain_<name>` and the module option `<name>`."""

from __future__ import annotations

from dataclasses import dataclass

from . import values
from .fields import setting


@dataclass(frozen=True)
class BackupOptions:
    """What a backup holds, and where it goes."""

    PLAYBOOKS = ("backup",)

    backup_directory: str = setting(values.absolute_path, "Where archives go on the host, if not <shared>/backups.", "")
    backup_secrets: bool = setting(values.boolean, "Put secrets in the archive, unencrypted.", False)
    backup_fetch_to: str = setting(values.text, "A directory on the controller that gets a verified copy.", "")


@dataclass(frozen=True)
class RestoreOptions:
    """Which archive to restore, and what it may replace."""

    PLAYBOOKS = ("restore",)

    restore_archive: str = setting(values.text, "The archive on the host: a path, or a name in <shared>/backups.", "")
    restore_upload: str = setting(values.text, "The archive on the controller.", "")
    restore_from: str = setting(values.text, "The other host whose archive may replace existing data.", "")
    restore_replace_settings: bool = setting(values.boolean, "Also replace settings files that differ.", False)


@dataclass(frozen=True)
class RestoreTarget:
    """What the archive is a backup of."""

    PLAYBOOKS = ("restore",)

    restore_system: str = setting(
        values.one_of("brain_v42", "agentibrain"), "The companion system to restore, in place of the brains.", ""
    )
