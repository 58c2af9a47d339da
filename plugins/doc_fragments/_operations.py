"""The options that backup, restore and status take, for the brains and for the companion systems alike."""

from __future__ import annotations


class ModuleDocFragment:
    BACKUP = r"""
options:
  backup_directory:
    description:
      - The directory on the host that the archive goes to.
      - Left out, it is the variable C(brain_backup_directory), or else C(backups) in O(shared).
    type: raw
  backup_secrets:
    description:
      - Whether the archive also holds secrets. It is not encrypted.
      - Left out, it is the variable C(brain_backup_secrets), or else V(false).
    type: raw
  backup_fetch_to:
    description:
      - A directory on the controller to copy the archive to. The copy is verified.
      - Left out, it is the variable C(brain_backup_fetch_to).
    type: raw
  label:
    description:
      - The start of the archive's name, and the host that it says it came from.
      - Left out, it is C(inventory_hostname).
    type: str
    default: ""
"""

    RESTORE = r"""
options:
  restore_archive:
    description:
      - The archive on the host, as a path or as a name in the default directory of M(binabik.brain.brain_backup).
      - Left out, it is the variable C(brain_restore_archive).
    type: raw
  restore_upload:
    description:
      - The archive on the controller, in place of O(restore_archive).
      - Left out, it is the variable C(brain_restore_upload).
    type: raw
  restore_replace_settings:
    description:
      - Whether settings files that differ from the backup are replaced. Those that are missing are always restored.
      - Left out, it is the variable C(brain_restore_replace_settings), or else V(false).
    type: raw
  taken_on:
    description:
      - Refuse an archive that came from any other host than this one.
      - Left out, it is C(inventory_hostname) in a play with several hosts, and empty in a play with one.
    type: str
    default: ""
"""

    STATUS = r"""
options:
  status_format:
    description: Print a V(table) or V(json). Left out, it is the variable C(brain_status_format), or else V(table).
    type: raw
  status_fail_on:
    description:
      - Fail the task if a verdict is V(broken), if one is V(degraded) or worse, or V(never).
      - Left out, it is the variable C(brain_status_fail_on), or else V(never).
    type: raw
"""
