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
author: The binabik.brain maintainers (@binabik)
extends_documentation_fragment:
  - binabik.brain._host
  - binabik.brain._companion
  - binabik.brain._companion.system
  - binabik.brain._operations.restore
  - binabik.brain._common.report_lacks
attributes:
  check_mode:
    support: full
  diff_mode:
    support: full
"""

EXAMPLES = r"""
- name: Move brain-v42 to this host
  binabik.brain.companion_restore:
    system: brain_v42
    restore_upload: backups/lab1-brain_v42-20270102T030000Z.tar
"""

RETURN = r"""
actions:
  description: Each change and its cause.
  returned: success
  type: list
  elements: str
  sample: ["restore the database: the backup of 2027-01-02T03:00:00Z"]
lacks:
  description: Why the host is not prepared, under the key C(host). Empty if it is.
  returned: success
  type: dict
"""

from dataclasses import replace
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._ansible import boot  # noqa: F401
from ..module_utils._ansible.host_module import HOST_OPTIONS, Call, result_of, run
from ..module_utils._operations.backup.restore import find_archive
from ..module_utils._operations.companions.archives import restore
from ..module_utils._operations.companions.systems import SYSTEM_OPTIONS, opened
from ..module_utils._settings.backup import RestoreOptions
from ..module_utils._settings.fields import names_of, read_options


def _restore(call: Call) -> dict[str, Any]:
    options, name = read_options(RestoreOptions, call.params), call.params["system"]
    if options.restore_upload:
        # The action plugin asks whether the host is prepared before it uploads.
        with opened(call.host, replace(call.request, check=True), name, call.params):
            return {"changed": False}
    found = find_archive(call.host, options.restore_archive, call.params["taken_on"], name)
    with opened(call.host, call.request, name, call.params) as system:
        return result_of(restore(system, found, replace_settings=options.restore_replace_settings))


def main() -> None:
    options = {name: {"type": "raw"} for name in names_of(RestoreOptions)}
    more = {"taken_on": {"type": "str", "default": ""}, "report_lacks": {"type": "bool", "default": False}}
    spec = {**HOST_OPTIONS, **SYSTEM_OPTIONS, **options, **more}
    run(AnsibleModule(spec, supports_check_mode=True), "restore", _restore)


if __name__ == "__main__":
    main()
