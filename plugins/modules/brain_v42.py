#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: brain_v42
short_description: Install or upgrade brain-v42
version_added: 0.1.0
description:
  - Runs PostgreSQL and the MCP server on a private network, and issues a credential to each declared client.
  - An image with a later schema head gets a dump and then one migration. If that or the new server fails, the old
    server comes back on the data from before. An image that does not know the database's head is refused.
author: The binabik.brain maintainers (@binabik)
extends_documentation_fragment:
  - binabik.brain._host
  - binabik.brain._common.report_lacks
  - binabik.brain._companion
attributes:
  check_mode:
    support: full
    details: To read a new image's schema head, it starts and removes a container that has no network.
  diff_mode:
    support: full
options:
  rotate:
    description:
      - What to rotate, as a list or with commas. V(brain_v42_clients) and V(brain_v42_passwords) count here.
      - The words for other kinds of secret are ignored.
    type: raw
"""

EXAMPLES = r"""
- name: Run brain-v42 for one client
  binabik.brain.brain_v42:
    settings:
      image: ghcr.io/hawkixs/brain-v42:prod-0035dca8
      clients: [laptop]
"""

RETURN = r"""
actions:
  description: Each change and its cause.
  returned: success
  type: list
  elements: str
  sample: ["dump and migrate the database: schema 068 -> 069"]
lacks:
  description: Why the host is not prepared, under the key C(host). Empty if it is.
  returned: success
  type: dict
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._ansible import boot  # noqa: F401
from ..module_utils._ansible.host_module import HOST_OPTIONS, Call, result_of, run
from ..module_utils._operations.companions.systems import CONVERGE_OPTIONS, opened
from ..module_utils._settings.companions import V42


def _converge(call: Call) -> dict[str, Any]:
    with opened(call.host, call.request, V42, call.params) as system:
        return result_of(system.apply())


def main() -> None:
    run(AnsibleModule({**HOST_OPTIONS, **CONVERGE_OPTIONS}, supports_check_mode=True), V42, _converge)


if __name__ == "__main__":
    main()
