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
extends_documentation_fragment: binabik.brain._module.brain_v42
attributes:
  check_mode:
    details: To read a new image's schema head, it starts and removes a container that has no network.
"""

EXAMPLES = r"""
- name: Run brain-v42 for one client
  binabik.brain.brain_v42:
    settings:
      image: ghcr.io/hawkixs/brain-v42:prod-0035dca8
      clients: [laptop]
"""

RETURN = r"""
needs_root:
  description: Whether timers are left to install or remove. Call it again with C(become), and with RV(user) as O(user).
  returned: success
  type: bool
user:
  description: The account that runs the system.
  returned: success
  type: str
"""


from typing import Any

from ..module_utils._ansible.host_module import Call, run_on_host
from ..module_utils._ansible.options import REPORT_LACKS, Options, option
from ..module_utils._ansible.results import result_of
from ..module_utils._operations.companions.systems import SETTINGS_DOC, opened
from ..module_utils._operations.companions.v42.jobs import install_timers
from ..module_utils._settings.brain_v42 import parse
from ..module_utils._settings.companions import V42
from ..module_utils._settings.host import Host

OPTIONS = Options(
    Host,
    settings=option("raw", SETTINGS_DOC, no_log=True),
    rotate=option("raw", "Secrets to rotate: V(brain_v42_clients) and V(brain_v42_passwords)."),
    report_lacks=REPORT_LACKS,
)


def _deploy(call: Call) -> dict[str, Any]:
    with opened(call.host, call.request, V42, call.params) as system:
        report = system.apply()
        needs_root = not report.failed and install_timers(system.stack, parse(call.params["settings"] or {}))
        return result_of(report, needs_root=needs_root, user=system.session.layout.account.name)


def main() -> None:
    run_on_host(OPTIONS, V42, _deploy)


if __name__ == "__main__":
    main()
