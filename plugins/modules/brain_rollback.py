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
author: The binabik.brain maintainers (@binabik)
extends_documentation_fragment:
  - binabik.brain._host
attributes:
  check_mode:
    support: full
  diff_mode:
    support: full
options:
  to:
    description: The start of the id of a kept image, to go back to that one.
    type: str
    default: ""
  snapshot:
    description: Also put the data directory back as that image left it. The newer data is kept beside it.
    type: bool
    default: false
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
actions:
  description: Each change and its cause.
  returned: with RV(instances)
  type: list
  elements: str
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._ansible import boot  # noqa: F401
from ..module_utils._ansible.host_module import HOST_OPTIONS, Call, result_of, run
from ..module_utils._operations.images.rollback import rollback
from ..module_utils._session.session import Session


def _roll_back(call: Call) -> dict[str, Any]:
    with Session(call.host, call.request) as session:
        return result_of(rollback(session, to=call.params["to"], snapshot=call.params["snapshot"]))


def main() -> None:
    options = {"to": {"type": "str", "default": ""}, "snapshot": {"type": "bool", "default": False}}
    run(AnsibleModule({**HOST_OPTIONS, **options}, supports_check_mode=True), "rollback", _roll_back)


if __name__ == "__main__":
    main()
