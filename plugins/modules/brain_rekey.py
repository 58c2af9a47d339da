#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: brain_rekey
short_description: Rotate the secrets that a brain host generates for itself
version_added: 0.1.0
description:
  - Replaces operator keys, the admin, event and usage secrets and memory tokens, recreates the containers that have
    them, and keeps a list of the robots that still have an old value.
  - A secret that the inventory owns is never overwritten.
  - The C(binabik.brain.rekey) role takes it through its three steps, and visits the robots between them.
author: The binabik.brain maintainers (@binabik)
extends_documentation_fragment:
  - binabik.brain._host
attributes:
  check_mode:
    support: full
  diff_mode:
    support: full
options:
  step:
    description:
      - V(rotate) replaces the secrets. Until V(finish), doing so again resumes and makes no further values.
      - V(hand_over) returns the new secrets of O(robots). Its task must have C(no_log).
      - V(finish) ticks robots off, lists the rest, and fails if anything that was asked for did not happen.
    type: str
    choices: [rotate, hand_over, finish]
    default: rotate
  kinds:
    description: What to rotate. V(robots) replaces nothing, and takes up every robot that is still to do.
    type: list
    elements: str
    choices: [operator_key, admin_secret, event_secret, usage_secret, memory_token, robot_memory_tokens, robots]
    default: []
  emergency:
    description: Ignore C(hold), never bring an old container back, and fail while any container has an old value.
    type: bool
    default: false
  robots:
    description: Robot ids. For V(rotate), those that were done by hand before it. For V(hand_over), those to visit.
    type: list
    elements: str
    default: []
  rotation:
    description: For V(finish), the result of V(rotate).
    type: dict
    default: {}
  visits:
    description: For V(finish), the results of a loop of M(binabik.brain.brain_robot) over RV(to_visit).
    type: list
    elements: dict
    default: []
"""

EXAMPLES = r"""
- name: Replace the operator keys
  binabik.brain.brain_rekey:
    kinds: [operator_key]
  register: rotation

- name: Close the rotation, or fail
  binabik.brain.brain_rekey:
    step: finish
    rotation: "{{ rotation }}"
"""

RETURN = r"""
actions:
  description: Each change and its cause.
  returned: from V(rotate)
  type: list
  elements: str
errors:
  description: Deploys that failed and, in an emergency, containers that still have an old value.
  returned: from V(rotate)
  type: list
  elements: str
to_edit:
  description: For each secret that the inventory owns, what to edit.
  returned: from V(rotate)
  type: list
  elements: str
to_do:
  description: By robot id, what the robot still needs.
  returned: from V(rotate) and V(finish)
  type: dict
to_visit:
  description: The robots in the group C(brain_robots) that may be updated now, each with C(id) and C(host).
  returned: from V(rotate)
  type: list
  elements: dict
parcels:
  description: By robot id, its new secrets, encoded and not encrypted.
  returned: from V(hand_over)
  type: dict
"""

from dataclasses import replace
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._ansible import boot  # noqa: F401
from ..module_utils._ansible.host_module import HOST_OPTIONS, Call, result_of, run
from ..module_utils._ansible.sealing import mask_reply, seal
from ..module_utils._operations.rotation.rotation import finish, hand_over, rotate
from ..module_utils._settings.rotation import KINDS


def _rotate(call: Call) -> dict[str, Any]:
    request = replace(call.request, emergency=call.params["emergency"])
    rotation = rotate(call.host, request, call.params["kinds"], call.params["robots"])
    # A failure waits for the last step, so that the robots of the brains that did change are not left behind.
    errors, rotation.report.errors = rotation.report.errors, []
    return {
        **result_of(rotation.report),
        "errors": errors,
        "to_edit": rotation.to_edit,
        "to_do": {robot.id: str(robot) for robot in rotation.robots},
        "ready": [robot.id for robot in rotation.robots if not robot.waiting],
    }


def _hand_over(call: Call) -> dict[str, Any]:
    by_robot = hand_over(call.host, call.request, call.params["robots"])
    return {"parcels": mask_reply({robot: seal(secrets) for robot, secrets in by_robot.items()}, call.params["pad"])}


def _finish(call: Call) -> dict[str, Any]:
    visits = call.params["visits"]
    receipts = {visit["id"]: visit["receipts"] for visit in visits if visit["receipts"]}
    complete = not call.params["rotation"]["errors"] and not any(visit["missed"] for visit in visits)
    done = finish(call.host, call.request, receipts, close=complete)
    return {"changed": bool(done), "done": done}


def main() -> None:
    steps = {"rotate": _rotate, "hand_over": _hand_over, "finish": _finish}
    options = {
        "step": {"type": "str", "choices": list(steps), "default": "rotate"},
        "kinds": {"type": "list", "elements": "str", "choices": list(KINDS), "default": []},
        "emergency": {"type": "bool", "default": False},
        "robots": {"type": "list", "elements": "str", "default": []},
        "rotation": {"type": "dict", "default": {}},
        "visits": {"type": "list", "elements": "dict", "default": []},
    }
    module = AnsibleModule({**HOST_OPTIONS, **options}, supports_check_mode=True)
    run(module, "rotate", steps[module.params["step"]])


if __name__ == "__main__":
    main()
