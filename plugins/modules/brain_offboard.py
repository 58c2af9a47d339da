#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: brain_offboard
short_description: Remove a customer from a host and from the secret stores (internal)
version_added: 0.2.0
description:
  - Stops the customer's brains, revokes their tokens, accounts and secrets, and deletes their data and files.
  - Without O(offboard_confirm) it only shows the plan. After an interruption, the same call finishes the work.
  - The secret stores are called from the controller. The operator's token never reaches the host.
extends_documentation_fragment: binabik.brain._module.brain_offboard
"""

EXAMPLES = r"""
- name: Offboard the customer
  binabik.brain.brain_offboard:
  register: offboard_result

- name: Write the receipt
  binabik.brain.brain_offboard:
    receipt_of: offboard_result
  run_once: true
"""

RETURN = r"""
record:
  description: The customer's brains on this host, what was removed and what was kept. Null if it had none.
  returned: success
  type: dict
"""

from ..module_utils._ansible.host_module import Call, run_on_host
from ..module_utils._ansible.options import Options, option
from ..module_utils._operations.offboard import host as steps
from ..module_utils._settings.host import Host
from ..module_utils._settings.offboard import OffboardOptions

OPTIONS = Options(
    Host,
    OffboardOptions,
    receipt_of=option("str", "Only write the receipt, from the variable of this name on each of the play's hosts."),
)


def _take_step(call: Call) -> steps.OffboardReport:
    """The action plugin leads, and asks for one step at a time."""
    step = {"plan": steps.plan, "stop": steps.stop, "export": steps.export, "erase": steps.erase}[call.params["step"]]
    report: steps.OffboardReport = step(  # type: ignore[operator]
        call.host, call.request, call.read(OffboardOptions).offboard, **call.params["step_options"]
    )
    return report


def main() -> None:
    run_on_host(OPTIONS, "offboard", _take_step)


if __name__ == "__main__":
    main()
