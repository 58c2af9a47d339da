#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: brain_rollback
short_description: Return brains to an earlier image
version_added: 0.1.0
description:
  - Recreates each brain in O(only) on the image that it ran before, which it keeps until an update. Without O(only),
    it takes the brains that the latest rollout reached. A brain that is rolled back already is left as it is.
  - If the earlier image refuses the newer data, the rollback is undone, and the error says what O(snapshot) loses.
extends_documentation_fragment: binabik.brain._module.brain_rollback
"""

EXAMPLES = r"""
- name: Return acme to its previous image
  binabik.brain.brain_rollback:
    only: [acme]
"""

RETURN = r"""
instances:
  description: What happened to each brain, as for M(binabik.brain.brain_host). C(set_aside) is the newer data.
  returned: unless the host was refused
  type: dict
image_changes:
  description: The latest changes to the images of this host, for O(fleet_changes).
  returned: with O(list_changes)
  type: list
  elements: dict
"""


from dataclasses import replace
from typing import Any

from ..module_utils._ansible.host_module import Call, run_on_host
from ..module_utils._ansible.options import Options, option
from ..module_utils._ansible.results import result_of
from ..module_utils._operations.images.rollback import rollback
from ..module_utils._operations.images.rollouts import ImageChange, image_changes
from ..module_utils._session.report import Report
from ..module_utils._session.session import Session
from ..module_utils._settings.host import Host
from ..module_utils._settings.images import RollbackOptions

OPTIONS = Options(
    Host,
    RollbackOptions,
    list_changes=option("bool", "Change nothing, and return RV(image_changes).", default=False),
    fleet_changes=option(
        "list",
        "The RV(image_changes) of all hosts, to take back the latest rollout of any.",
        elements="dict",
        default=[],
    ),
)


def _roll_back(call: Call) -> Report | dict[str, Any]:
    if call.params["list_changes"]:
        with Session(call.host, replace(call.request, check=True)) as session:
            return result_of(Report(), image_changes=[each._asdict() for each in image_changes(session)])
    options, changes = call.read(RollbackOptions), [ImageChange(**each) for each in call.params["fleet_changes"]]
    with Session(call.host, call.request) as session:
        return rollback(session, to=options.to, snapshot=options.snapshot, fleet_changes=changes)


def main() -> None:
    run_on_host(OPTIONS, "rollback", _roll_back)


if __name__ == "__main__":
    main()
