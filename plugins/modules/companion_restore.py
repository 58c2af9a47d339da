#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: companion_restore
short_description: Restore brain-v42 or agentibrain onto the same host or a new one
version_added: 0.1.0
description:
  - Verifies the archive, loads it beside the data in use, and starts the system on it, installing that if need be.
  - The data from before is set aside. If the system does not run on the restored data, it gets its own back.
extends_documentation_fragment: binabik.brain._module.companion_restore
"""

EXAMPLES = r"""
- name: Move brain-v42 to this host
  binabik.brain.companion_restore:
    system: brain_v42
    restore_upload: backups/lab1-brain_v42-20270102T030000Z.tar
"""

RETURN = ""

from dataclasses import replace

from ..module_utils._ansible.host_module import Call, run_on_host
from ..module_utils._ansible.options import REPORT_LACKS, Options, option
from ..module_utils._operations.backup.repository import located, repository_of
from ..module_utils._operations.backup.restore import find_archive
from ..module_utils._operations.companions.archives import restore
from ..module_utils._operations.companions.systems import SETTINGS_DOC, opened
from ..module_utils._session.report import Report
from ..module_utils._settings.backup import RepositoryOptions, RestoreOptions
from ..module_utils._settings.companions import SYSTEMS
from ..module_utils._settings.host import Host

OPTIONS = Options(
    Host,
    RestoreOptions,
    RepositoryOptions,
    system=option("str", "The companion system.", choices=list(SYSTEMS), required=True),
    settings=option("raw", SETTINGS_DOC, no_log=True),
    taken_on=option("str", "Refuse an archive from any other host. Set when a run has several hosts.", default=""),
    label=option("str", "This host's name in its own archives. Left out, it is C(inventory_hostname).", default=""),
    report_lacks=REPORT_LACKS,
)


def _restore(call: Call) -> Report:
    options, name, label = call.read(RestoreOptions), call.params["system"], call.params["label"]
    # A host that is not prepared is found out before anything is uploaded or fetched.
    with opened(call.host, replace(call.request, check=True), name, call.params):
        if options.restore_upload:
            return Report()
    repository = repository_of(call.host, call.request, call.read(RepositoryOptions), label)
    origin, replace_settings = options.restore_from, options.restore_replace_settings
    with located(call.host, repository, options.restore_archive, origin=origin or label, system=name) as path:
        archive = find_archive(call.host, path, call.params["taken_on"], name)
        with opened(call.host, call.request, name, call.params) as system:
            return restore(system, archive, replace_settings=replace_settings, label=label, restore_from=origin)


def main() -> None:
    run_on_host(OPTIONS, "restore", _restore)


if __name__ == "__main__":
    main()
