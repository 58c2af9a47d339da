# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: secret_condition
short_description: The IAM condition that confines a brain to its own secrets
version_added: 0.1.0
author: The binabik.brain maintainers (@binabik)
description:
  - Gives the condition that M(binabik.brain.google_identity) puts on its binding, for review or for another tool.
  - It grants the robot's secrets, the site's, and every secret whose id has no double underscore.
positional: robot_id, site_id
options:
  _input:
    description: The project's number. Its id is refused, since a condition would never match it.
    type: raw
    required: true
  robot_id:
    description: The robot's id.
    type: str
    required: true
  site_id:
    description: The site's id.
    type: str
"""

EXAMPLES = r"""
- name: Show the condition for one robot
  ansible.builtin.debug:
    msg: "{{ 123456789012 | binabik.brain.secret_condition('rap-1', site_id='hamburg') }}"
"""

RETURN = r"""
_value:
  description: A CEL expression.
  type: str
"""

from collections.abc import Callable

from ..module_utils._secret_backends.google.policy import secret_condition


class FilterModule:
    def filters(self) -> dict[str, Callable[..., str]]:
        return {"secret_condition": secret_condition}
