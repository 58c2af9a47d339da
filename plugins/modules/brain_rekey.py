#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: brain_rekey
short_description: Rotate the secrets that a brain host generates for itself (internal)
version_added: 0.1.0
description:
  - Replaces operator keys, the admin, event and usage secrets and memory tokens, recreates the containers that have
    them, and keeps a list of the robots that still have an old value.
  - A secret that the inventory owns is never overwritten.
  - The C(binabik.brain.rekey) role takes it through its three steps, and visits the robots between them.
extends_documentation_fragment: binabik.brain._module.brain_rekey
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
robot_secrets:
  description: By robot id, its new secrets, encoded and not encrypted.
  returned: from V(hand_over)
  type: dict
"""

from dataclasses import replace
from typing import Any

from ..module_utils._ansible import boot  # noqa: F401
from ..module_utils._ansible.host_module import Call, run_on_host
from ..module_utils._ansible.options import Options, option
from ..module_utils._ansible.results import result_of
from ..module_utils._ansible.sealing import mask_reply, seal
from ..module_utils._operations.rotation.rotation import finish, hand_over, rotate
from ..module_utils._settings.host import Host
from ..module_utils._settings.rotation import KINDS

OPTIONS = Options(
    Host,
    step=option(
        "str",
        "V(rotate) replaces the secrets, and resumes if it is repeated before V(finish). V(hand_over) returns the new "
        "secrets of O(robots), so its task must have C(no_log). V(finish) marks robots as done, lists the rest, and "
        "fails if anything that was asked for did not happen.",
        choices=["rotate", "hand_over", "finish"],
        default="rotate",
    ),
    kinds=option("list", "What to rotate.", elements="str", choices=list(KINDS), default=[]),
    emergency=option("bool", "As C(brain_rotate_emergency).", default=False),
    robots=option(
        "list", "The ids of robots that were done by hand, or are to be visited.", elements="str", default=[]
    ),
    rotation=option("dict", "For V(finish), the result of V(rotate).", default={}),
    visits=option("list", "For V(finish), the results of M(binabik.brain.brain_robot).", elements="dict", default=[]),
)


def _rotate(call: Call) -> dict[str, Any]:
    request = replace(call.request, emergency=call.params["emergency"])
    report = rotate(call.host, request, call.params["kinds"], call.params["robots"])
    # A failure waits for the last step, so that the robots of the brains that did change are not left behind.
    return result_of(replace(report, errors=[]), errors=report.errors)


def _hand_over(call: Call) -> dict[str, Any]:
    by_robot = hand_over(call.host, call.request, call.params["robots"])
    return {
        "robot_secrets": mask_reply({robot: seal(secrets) for robot, secrets in by_robot.items()}, call.params["pad"])
    }


def _finish(call: Call) -> dict[str, Any]:
    visits = call.params["visits"]
    receipts = {visit["id"]: visit["receipts"] for visit in visits if visit["receipts"]}
    complete = not call.params["rotation"]["errors"] and not any(visit["missed"] for visit in visits)
    done = finish(call.host, call.request, receipts, close=complete)
    return {"changed": bool(done), "done": done}


def main() -> None:
    steps = {"rotate": _rotate, "hand_over": _hand_over, "finish": _finish}
    run_on_host(OPTIONS, "rotate", lambda call: steps[call.params["step"]](call))


if __name__ == "__main__":
    main()
