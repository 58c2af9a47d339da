#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: brain_rollback
short_description: Return brains to an earlier image
version_added: 0.1.0
description:
  - Recreates each brain in O(only), which is required, on the image that it ran before. It keeps that image until an
    update. A brain that is rolled back already is left as it is.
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
"""


from ..module_utils._ansible import boot  # noqa: F401
from ..module_utils._ansible.host_module import Call, run_on_host
from ..module_utils._ansible.options import Options
from ..module_utils._operations.images.rollback import rollback
from ..module_utils._session.report import Report
from ..module_utils._session.session import Session
from ..module_utils._settings.host import Host
from ..module_utils._settings.images import RollbackOptions

OPTIONS = Options(Host, RollbackOptions)


def _roll_back(call: Call) -> Report:
    options = call.read(RollbackOptions)
    with Session(call.host, call.request) as session:
        return rollback(session, to=options.to, snapshot=options.snapshot)


def main() -> None:
    run_on_host(OPTIONS, "rollback", _roll_back)


if __name__ == "__main__":
    main()
