#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: brain_backup
short_description: Back up a brain host while its brains run
version_added: 0.1.0
description:
  - Writes one archive, mode 0600, with every brain's store, memory's data, pricing, recoveries and the settings files.
    With O(only) it holds just those stores.
  - With O(backup_secrets) it also holds the secret keys of brain.env, and all of C(secrets/).
  - Nothing is stopped. Each SQLite database is copied as of one moment.
author: The binabik.brain maintainers (@binabik)
extends_documentation_fragment:
  - binabik.brain._host
  - binabik.brain._operations.backup
attributes:
  check_mode:
    support: full
  diff_mode:
    support: none
"""

EXAMPLES = r"""
- name: Back up everything, and keep a copy here
  binabik.brain.brain_backup:
    backup_secrets: true
    backup_fetch_to: backups
"""

RETURN = r"""
path:
  description: The archive on the host. Empty if O(only) names nothing there.
  returned: success
  type: str
fetched:
  description: Its copy on the controller.
  returned: with O(backup_fetch_to)
  type: str
size:
  description: Its size in bytes.
  returned: success
  type: int
parts:
  description: What it holds.
  returned: success
  type: list
  elements: str
  sample: [brain/main, memory, pricing, recoveries, settings]
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._ansible import boot  # noqa: F401
from ..module_utils._ansible.host_module import HOST_OPTIONS, Call, run
from ..module_utils._ansible.results import failed_if
from ..module_utils._operations.backup.backup import back_up
from ..module_utils._settings.backup import BackupOptions
from ..module_utils._settings.fields import names_of, read_options


def _back_up(call: Call) -> dict[str, Any]:
    options = read_options(BackupOptions, call.params)
    done = back_up(
        call.host,
        call.request,
        directory=options.backup_directory,
        secrets=options.backup_secrets,
        label=call.params["label"],
    )
    return {
        "changed": done.path is not None,
        "path": str(done.path or ""),
        "size": done.size,
        "parts": done.parts,
        "report": done.lines(),
        "warnings": done.warnings,
        **failed_if(done.errors),
    }


def main() -> None:
    options = {name: {"type": "raw", "no_log": False} for name in names_of(BackupOptions)}
    spec = {**HOST_OPTIONS, **options, "label": {"type": "str", "default": ""}}
    run(AnsibleModule(spec, supports_check_mode=True), "backup", _back_up)


if __name__ == "__main__":
    main()
