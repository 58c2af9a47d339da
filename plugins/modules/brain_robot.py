#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: brain_robot
short_description: Give a robot its host's new secrets
version_added: 0.1.0
description:
  - Runs on a robot. Replaces the old secrets in its env file, and relaunches its stack.
  - The file keeps its other lines, its mode and its group, since the stack may read it as any account.
  - A value that the host never had is left alone, and a variable that the file lacks is not added.
  - The C(binabik.brain.rekey) role calls it for each robot that is still to do.
author: The binabik.brain maintainers (@binabik)
requirements: [python3-dotenv on the robot]
extends_documentation_fragment:
  - binabik.brain._common
attributes:
  check_mode:
    support: full
  diff_mode:
    support: full
options:
  parcel:
    description: The robot's entry in what M(binabik.brain.brain_rekey) hands over.
    type: str
    required: true
  env_file:
    description: The robot's env file. It must exist.
    type: path
    required: true
  relaunch:
    description: A shell command that relaunches the robot's stack and then ends. Without one the robot is not done.
    type: str
    default: ""
  timeout:
    description: Seconds that O(relaunch) may take.
    type: int
    default: 300
"""

EXAMPLES = r"""
- name: Update the robot rap-1
  binabik.brain.brain_robot:
    parcel: "{{ handed_over.parcels['rap-1'] }}"
    env_file: ~/r1.env
    relaunch: systemctl --user restart r1-stack
  delegate_to: rap-1
"""

RETURN = r"""
actions:
  description: Each change, with the names of the variables and none of their values.
  returned: unless the env file could not be read or written
  type: list
  elements: str
notes:
  description: The secrets that the robot turned out not to use, and whether every account can read its env file.
  returned: with RV(actions)
  type: list
  elements: str
receipts:
  description: One for each secret that needs nothing more, for the host to tick it off.
  returned: with RV(actions)
  type: list
  elements: str
"""

from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._ansible.sealing import unseal
from ..module_utils._base.errors import BrainError
from ..module_utils._operations.rotation.on_robot import update_robot


def main() -> None:
    options = {
        "parcel": {"type": "str", "required": True, "no_log": True},
        "env_file": {"type": "path", "required": True},
        "relaunch": {"type": "str", "default": ""},
        "timeout": {"type": "int", "default": 300},
    }
    module = AnsibleModule(options, supports_check_mode=True)
    params, parcel = module.params, unseal({"sealed": module.params["parcel"]})
    try:
        visit = update_robot(
            Path(params["env_file"]), parcel, params["relaunch"], params["timeout"], check=module.check_mode
        )
    except BrainError as error:
        module.fail_json(msg=str(error))
    result = {
        "changed": bool(visit.changes),
        "actions": visit.changes,
        "notes": visit.notes,
        "receipts": visit.receipts,
        "diff": {"prepared": "\n".join(visit.changes)},
    }
    if visit.problem:
        module.fail_json(msg=visit.problem, **result)
    module.exit_json(**result)


if __name__ == "__main__":
    main()
