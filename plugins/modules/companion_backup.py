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
author: The binabik.brain maintainers (@binabik)
extends_documentation_fragment:
  - binabik.brain._host
  - binabik.brain._companion
  - binabik.brain._companion.system
  - binabik.brain._operations.backup
attributes:
  check_mode:
    support: full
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

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._ansible import boot  # noqa: F401
from ..module_utils._ansible.host_module import HOST_OPTIONS, Call, run
from ..module_utils._operations.companions.archives import back_up
from ..module_utils._operations.companions.systems import SYSTEM_OPTIONS, opened
from ..module_utils._settings.backup import BackupOptions
from ..module_utils._settings.fields import names_of, read_options


def _back_up(call: Call) -> dict[str, Any]:
    options = read_options(BackupOptions, call.params)
    with opened(call.host, call.request, call.params["system"], call.params) as system:
        done = back_up(
            system, directory=options.backup_directory, secrets=options.backup_secrets, label=call.params["label"]
        )
    path = str(done.path or "")
    return {"changed": bool(path), "path": path, "report": done.lines(), "warnings": done.warnings}


def main() -> None:
    options = {name: {"type": "raw", "no_log": False} for name in names_of(BackupOptions)}
    spec = {**HOST_OPTIONS, **SYSTEM_OPTIONS, **options, "label": {"type": "str", "default": ""}}
    run(AnsibleModule(spec, supports_check_mode=True), "backup", _back_up)


if __name__ == "__main__":
    main()
