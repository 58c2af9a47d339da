#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: brain_rekey
short_description: Rotate a host's own secrets, and keep its robots in step (internal)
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

from ..module_utils._ansible.host_module import Call, run_on_host
from ..module_utils._ansible.options import Options, option
from ..module_utils._ansible.results import result_of
from ..module_utils._ansible.sealing import mask_reply, seal
from ..module_utils._operations.rotation.rotation import find_robots_to_set_up, rotate
from ..module_utils._operations.rotation.visits import finish, hand_over
from ..module_utils._plan.request import Request
from ..module_utils._settings.host import Host
from ..module_utils._settings.rotation import COMPROMISED, KINDS

OPTIONS = Options(
    Host,
    step=option(
        "str",
        "V(rotate) replaces the secrets, and resumes if it is repeated before V(finish). With no O(kinds) it finds the "
        "robots that C(site) has to set up. V(hand_over) returns the secrets of O(robots), so its task must have "
        "C(no_log). V(finish) records the visits, lists the robots still to do, and fails if anything did not happen.",
        choices=["rotate", "hand_over", "finish"],
        default="rotate",
    ),
    kinds=option("list", "What to rotate.", elements="str", choices=list(KINDS), default=[]),
    emergency=option("bool", "As C(brain_rotate_emergency).", default=False),
    older_than=option("float", "As C(brain_rotate_older_than).", default=0),
    also=option(
        "list", "Brains to recreate in any case, since they have a new credential.", elements="str", default=[]
    ),
    robots=option(
        "list", "The ids of robots that were done by hand, or are to be visited.", elements="str", default=[]
    ),
    rotation=option("dict", "For the later steps, the result of V(rotate).", default={}),
    visits=option("list", "For V(finish), the results of M(binabik.brain.brain_robot).", elements="dict", default=[]),
)


def _request(call: Call) -> Request:
    kinds = call.params["kinds"]
    emergency = bool(kinds and call.params["emergency"]) or COMPROMISED in kinds
    return replace(call.request, emergency=emergency, command="rotate" if kinds else "site")


def _rotate(call: Call) -> dict[str, Any]:
    params, request = call.params, _request(call)
    if not params["kinds"]:
        return result_of(find_robots_to_set_up(call.host, request), errors=[])
    options = {"older_than": params["older_than"], "also": params["also"]}
    report = rotate(call.host, request, params["kinds"], params["robots"], **options)
    # A failure waits for the last step, so that the robots of the brains that did change are not left behind.
    return result_of(replace(report, errors=[]), errors=report.errors)


def _hand_over(call: Call) -> dict[str, Any]:
    params = call.params
    by_robot = hand_over(call.host, _request(call), params["robots"], set_up=not params["kinds"], **params["rotation"])
    sealed = {robot_id: seal(secrets) for robot_id, secrets in by_robot.items()}
    return {"robot_secrets": mask_reply(sealed, params["pad"])}


def _finish(call: Call) -> dict[str, Any]:
    receipts, has = ({visit["id"]: visit[key] for visit in call.params["visits"]} for key in ("receipts", "has"))
    done = finish(call.host, _request(call), receipts, close=call.params["rotation"]["is_complete"], has=has)
    return {"done": done}


def main() -> None:
    steps = {"rotate": _rotate, "hand_over": _hand_over, "finish": _finish}
    run_on_host(OPTIONS, "rotate", lambda call: steps[call.params["step"]](call))


if __name__ == "__main__":
    main()
