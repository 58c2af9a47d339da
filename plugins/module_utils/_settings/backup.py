"""The options of backup and restore. Each is the inventory variable `brain_<name>` and the module option `<name>`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from . import values
from .environment import variable_name
from .fields import setting

DEFAULT_KEEP = {"last": 5, "daily": 7, "weekly": 4, "monthly": 6}
_periods = values.one_of("last", "hourly", "daily", "weekly", "monthly", "yearly")


@dataclass(frozen=True)
class RepositoryOptions:
    """The restic repository that backups go to."""

    PLAYBOOKS = ("site", "backup", "restore", "offboard")

    backup_repository: str = setting(
        values.text, "As restic takes it: an absolute path, `sftp:user@host:/path`, `s3:host/bucket` and so on.", ""
    )
    backup_password: str = setting(values.text, "The repository's password. Without it no backup can be read.", "")
    backup_env: Mapping[str, str] = setting(
        values.mapping_of(variable_name, values.text), "Variables for restic, such as AWS_ACCESS_KEY_ID.", dict
    )
    backup_schedule: str = setting(
        values.matching(r"[\w*,./:~+ -]*", "a systemd calendar, such as `*-*-* 03:00`"),
        "When the host backs itself up, as a systemd calendar in its own time zone. Empty for never.",
        "*-*-* 03:00",
    )
    backup_keep: Mapping[str, int] | None = setting(
        values.mapping_of(_periods, values.integer(1, 100_000)),
        "How many backups to keep, by `last`, `hourly`, `daily`, `weekly`, `monthly` and `yearly`. "
        "Default: the last 5, 7 daily, 4 weekly and 6 monthly. `{}` keeps all.",
    )


@dataclass(frozen=True)
class BackupOptions:
    """What a backup holds, and where it goes."""

    PLAYBOOKS = ("backup",)

    backup_directory: str = setting(
        values.absolute_path,
        "Where archives go on the host, if not <shared>/backups.",
        "",
        playbooks=("backup", "clean"),
    )
    backup_secrets: bool = setting(values.boolean, "Put secrets in the archive, unencrypted.", False)
    backup_fetch_to: str = setting(values.text, "A directory on the controller that gets a verified copy.", "")


@dataclass(frozen=True)
class RestoreOptions:
    """Which archive to restore, and what it may replace."""

    PLAYBOOKS = ("restore",)

    restore_archive: str = setting(
        values.text,
        "A path on the host, a name in <shared>/backups, `latest`, or a time in UTC such as 2027-01-02T03:00.",
        "",
    )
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
