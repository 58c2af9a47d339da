#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: brain_restore
short_description: Restore a backup onto the same host or a new one
version_added: 0.1.0
description:
  - Verifies the whole archive, unpacks it beside the present data, stops the containers concerned, sets their data
    aside and starts them again. With O(only) it restores just those stores.
  - A container that does not become ready on the restored data gets its own back.
  - A brain with C(hold) is restored only when O(only) names it.
author: The binabik.brain maintainers (@binabik)
extends_documentation_fragment:
  - binabik.brain._host
  - binabik.brain._operations.restore
  - binabik.brain._common.report_lacks
attributes:
  check_mode:
    support: full
    details: The archive is verified, and so one on the controller is uploaded to Ansible's temporary directory.
  diff_mode:
    support: none
"""

EXAMPLES = r"""
- name: Bring back one brain's store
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
lacks:
  description: Why the host is not prepared, under the key C(host).
  returned: when it is not
  type: dict
"""

from dataclasses import replace
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._ansible import boot  # noqa: F401
from ..module_utils._ansible.host_module import HOST_OPTIONS, Call, run
from ..module_utils._ansible.results import failed_if
from ..module_utils._operations.backup.restore import restore
from ..module_utils._session.session import Session
from ..module_utils._settings.backup import RestoreOptions
from ..module_utils._settings.fields import names_of, read_options


def _restore(call: Call) -> dict[str, Any]:
    options = read_options(RestoreOptions, call.params)
    if options.restore_upload:
        # The action plugin asks whether the host is prepared before it uploads.
        with Session(call.host, replace(call.request, check=True)):
            return {"changed": False}
    done = restore(
        call.host,
        call.request,
        options.restore_archive,
        replace_settings=options.restore_replace_settings,
        taken_on=call.params["taken_on"],
    )
    return {
        "changed": done.changed,
        "parts": {name: result for name, (result, _) in done.rows.items()},
        "report": done.lines(),
        "warnings": done.warnings,
        **failed_if(done.errors),
    }


def main() -> None:
    options = {name: {"type": "raw"} for name in names_of(RestoreOptions)}
    more = {"taken_on": {"type": "str", "default": ""}, "report_lacks": {"type": "bool", "default": False}}
    run(AnsibleModule({**HOST_OPTIONS, **options, **more}, supports_check_mode=True), "restore", _restore)


if __name__ == "__main__":
    main()
