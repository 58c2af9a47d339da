#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: companion_backup
short_description: Back up brain-v42 or agentibrain while it runs
version_added: 0.1.0
description:
  - Writes one archive, mode 0600, with a dump of the database, or the vault between two ticks. Nothing is stopped.
  - With O(backup_secrets) it also holds the tokens that clients have.
  - With O(backup_repository) the backup goes there instead, with those tokens.
extends_documentation_fragment: binabik.brain._module.companion_backup
attributes:
  diff_mode:
    support: none
"""

EXAMPLES = r"""
- name: Back up the vault, and keep a copy here
  binabik.brain.companion_backup:
    system: agentibrain
    backup_fetch_to: backups
"""

RETURN = r"""
path:
  description: The archive on the host. Empty for a system whose state is absent.
  returned: success
  type: str
fetched:
  description: Its copy on the controller.
  returned: with O(backup_fetch_to)
  type: str
"""


from functools import partial

from ..module_utils._ansible.host_module import Call, run_on_host
from ..module_utils._ansible.options import Options, option
from ..module_utils._operations.backup.backup import BackupReport
from ..module_utils._operations.backup.repository import repository_of
from ..module_utils._operations.companions.archives import back_up
from ..module_utils._operations.companions.systems import SETTINGS_DOC, opened
from ..module_utils._session.report import Report
from ..module_utils._settings.backup import BackupOptions, RepositoryOptions
from ..module_utils._settings.companions import SYSTEMS
from ..module_utils._settings.host import Host

OPTIONS = Options(
    Host,
    BackupOptions,
    RepositoryOptions,
    system=option("str", "The companion system.", choices=list(SYSTEMS), required=True),
    settings=option("raw", SETTINGS_DOC, no_log=True),
    label=option("str", "The start of the archive's name. The action plugin sets the inventory name.", default=""),
)


def _back_up(call: Call) -> Report:
    options, name, label = call.read(BackupOptions), call.params["system"], call.params["label"]

    def write(directory: str, *, temporary: bool) -> BackupReport:
        with opened(call.host, call.request, name, call.params) as system:
            secrets = temporary or options.backup_secrets
            return back_up(system, directory=directory, secrets=secrets, label=label, temporary=temporary)

    repository = repository_of(call.host, call.request, call.read(RepositoryOptions), label)
    saved = repository.save(name, partial(write, temporary=True)) if repository else None
    if saved and not (options.backup_directory or options.backup_fetch_to):
        return saved
    report = write(options.backup_directory, temporary=False)
    if saved:
        report.repository, report.taken = saved.repository, saved.taken
        report.absorb(saved)
    return report


def main() -> None:
    run_on_host(OPTIONS, "backup", _back_up)


if __name__ == "__main__":
    main()
