#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: brain_restore
short_description: Restore a backup onto the same host or a new one
version_added: 0.1.0
description:
  - Verifies the whole archive, unpacks it beside the present data, stops the containers concerned, sets their data
    aside and starts them again. With O(only) it restores just those brains' data.
  - A container that does not become ready on the restored data gets its own back.
  - A brain in mid-mission is waited for, and left as it is if it stays busy.
  - A brain with C(hold) is restored only when O(only) names it.
extends_documentation_fragment: binabik.brain._module.brain_restore
attributes:
  check_mode:
    support: full
    details: The archive is verified, so it is first uploaded or fetched to a temporary directory on the host.
"""

EXAMPLES = r"""
- name: Bring back one brain's data
  binabik.brain.brain_restore:
    restore_archive: lab1-20270102T030000Z.tar
    only: [acme]
"""

RETURN = r"""
parts:
  description: By directory or file, whether it was restored, kept or undone.
  returned: success
  type: dict
  sample: {brain/main: restored, pricing: kept}
"""

from dataclasses import replace

from ..module_utils._ansible.host_module import Call, run_on_host
from ..module_utils._ansible.options import REPORT_LACKS, Options, option
from ..module_utils._operations.backup.repository import located, repository_of, time_limit
from ..module_utils._operations.backup.restore import restore
from ..module_utils._session.report import Report
from ..module_utils._session.session import Session
from ..module_utils._settings.backup import RepositoryOptions, RestoreOptions
from ..module_utils._settings.contract import MEMORY
from ..module_utils._settings.host import Host

OPTIONS = Options(
    Host,
    RestoreOptions,
    RepositoryOptions,
    taken_on=option(
        "str",
        "Refuse an archive from any other host. Left out, it is C(inventory_hostname) in a play with several hosts.",
        default="",
    ),
    label=option("str", "This host's name in its own archives. Left out, it is C(inventory_hostname).", default=""),
    report_lacks=REPORT_LACKS,
)


def _restore(call: Call) -> Report:
    options = call.read(RestoreOptions)
    # A host that is not prepared is found out before anything is uploaded or fetched.
    with Session(call.host, replace(call.request, check=True)) as session:
        is_fleet_wide = call.params["taken_on"] and time_limit(options.restore_archive)
        known = {MEMORY, *session.state.instances, *(each.name for each in call.host.instances)}
        if options.restore_upload or (is_fleet_wide and call.host.only and known.isdisjoint(call.host.only)):
            return Report()
    label = call.params["label"]
    repository = repository_of(call.host, call.request, call.read(RepositoryOptions), label)
    with located(call.host, repository, options.restore_archive, origin=options.restore_from or label) as archive:
        return restore(
            call.host,
            call.request,
            archive,
            replace_settings=options.restore_replace_settings,
            taken_on=call.params["taken_on"],
            label=label,
            restore_from=options.restore_from,
        )


def main() -> None:
    run_on_host(OPTIONS, "restore", _restore)


if __name__ == "__main__":
    main()
