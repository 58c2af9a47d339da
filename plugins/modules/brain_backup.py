#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: brain_backup
short_description: Back up a brain host while its brains run
version_added: 0.1.0
description:
  - Writes one archive, mode 0600, with every brain's data, memory's data, pricing, recoveries and the settings files.
    With O(only) it holds just those data directories.
  - With O(backup_secrets) it also holds the secret keys of brain.env, and all of C(secrets/).
  - With O(backup_repository) the backup goes there, with the secrets and the host's state. An archive is then written
    as well only with O(backup_directory) or O(backup_fetch_to).
  - Nothing is stopped. Each SQLite database is copied as of one moment.
extends_documentation_fragment: binabik.brain._module.brain_backup
"""

EXAMPLES = r"""
- name: Back up everything, and keep a copy here
  binabik.brain.brain_backup:
    backup_secrets: true
    backup_fetch_to: backups
"""

RETURN = r"""
path:
  description: The archive on the host. Empty if none was written.
  returned: success
  type: str
repository:
  description: The repository that the backup went to, if any.
  returned: success
  type: str
taken:
  description: The backup's time, as M(binabik.brain.brain_restore) takes it.
  returned: success
  type: str
fetched:
  description: Its copy on the controller.
  returned: with O(backup_fetch_to)
  type: str
size:
  description: The size of the archive in bytes or, without one, what the repository did not have yet.
  returned: success
  type: int
parts:
  description: What it holds.
  returned: success
  type: list
  elements: str
  sample: [brain/main, memory, pricing, recoveries, settings]
"""

from ..module_utils._ansible.host_module import Call, run_on_host
from ..module_utils._ansible.options import Options, option
from ..module_utils._operations.backup.backup import back_up
from ..module_utils._operations.backup.repository import repository_of
from ..module_utils._session.report import Report
from ..module_utils._settings.backup import BackupOptions, RepositoryOptions
from ..module_utils._settings.host import Host

OPTIONS = Options(
    Host,
    BackupOptions,
    RepositoryOptions,
    label=option("str", "The host's name in the archive. Left out, it is C(inventory_hostname).", default=""),
)


def _back_up(call: Call) -> Report:
    options, label = call.read(BackupOptions), call.params["label"]
    repository = repository_of(call.host, call.request, call.read(RepositoryOptions), label)
    saved = repository.save_brains() if repository else None
    if saved and not (options.backup_directory or options.backup_fetch_to):
        return saved
    report = back_up(
        call.host, call.request, directory=options.backup_directory, secrets=options.backup_secrets, label=label
    )
    if saved:
        report.repository, report.taken = saved.repository, saved.taken
        report.absorb(saved)
    return report


def main() -> None:
    run_on_host(OPTIONS, "backup", _back_up)


if __name__ == "__main__":
    main()
