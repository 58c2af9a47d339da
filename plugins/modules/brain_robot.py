#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: brain_robot
short_description: Give a robot its host's new secrets (internal)
version_added: 0.1.0
description:
  - Runs on a robot. Replaces the old secrets in its env file, and relaunches its stack.
  - The file keeps its other lines, its mode and its group, since the stack may read it as any account.
  - A value that the host never had is left alone, and only C(site) adds a variable that the file lacks.
  - While one of its brains is busy or held, it changes nothing.
  - The C(binabik.brain.rekey) role calls it for each robot that is still to do.
requirements: [python3-dotenv on the robot]
extends_documentation_fragment: binabik.brain._module.brain_robot
"""

EXAMPLES = r"""
- name: Update the robot rap-1
  binabik.brain.brain_robot:
    robot_secrets: "{{ handed_over.robot_secrets['rap-1'] }}"
    env_file: ~/r1.env
    relaunch: systemctl --user restart r1-stack
  delegate_to: rap-1
"""

RETURN = r"""
notes:
  description: The secrets that the robot turned out not to use, and whether every account can read its env file.
  returned: unless the env file could not be read or written
  type: list
  elements: str
receipts:
  description: One for each secret that needs nothing more, for the host to tick it off.
  returned: unless the env file could not be read or written
  type: list
  elements: str
"""

from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._ansible.options import Options, option
from ..module_utils._ansible.results import exit_with, failure, result_of
from ..module_utils._ansible.sealing import unseal
from ..module_utils._base.errors import BrainError
from ..module_utils._operations.rotation.on_robot import update_robot

OPTIONS = Options(
    robot_secrets=option("str", "Its entry in what M(binabik.brain.brain_rekey) hands over.", no_log=True),
    env_file=option("path", "The robot's env file. It must exist.", required=True),
    relaunch=option("str", "A shell command that relaunches the robot's stack and then ends.", default=""),
    timeout=option("int", "Seconds that O(relaunch) may take.", default=300),
)


def main() -> None:
    module = AnsibleModule(OPTIONS.argument_spec(), supports_check_mode=True)
    params = unseal(module.params)
    path, secrets = Path(params["env_file"]), unseal({"sealed": params["robot_secrets"]})
    try:
        result = result_of(update_robot(path, secrets, params["relaunch"], params["timeout"], check=module.check_mode))
    except BrainError as error:
        result = failure(error)
    exit_with(module, result)


if __name__ == "__main__":
    main()
