#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: agentibrain_feed_info
short_description: Get the URL and token of an agentibrain feed (internal)
version_added: 0.1.0
description:
  - Returns the token that the API runs with. Give the task C(no_log).
  - Delegated to the kernel's host, it reads that host's variables.
extends_documentation_fragment: binabik.brain._module.agentibrain_feed_info
"""

EXAMPLES = r"""
- name: Ask the kernel for its feed
  binabik.brain.agentibrain_feed_info:
  delegate_to: lab1
  register: feed
  no_log: true
"""

RETURN = r"""
state:
  description: The value of C(agentibrain_state). If it is V(absent), the URL and the token are empty.
  returned: success
  type: str
url:
  description: The API's URL.
  returned: success
  type: str
token:
  description: Its bearer token.
  returned: success
  type: str
"""

from dataclasses import replace
from typing import Any

from ..module_utils._ansible.host_module import Call, run_on_host
from ..module_utils._ansible.options import Options, option
from ..module_utils._ansible.results import result_of
from ..module_utils._operations.companions.agentibrain.system import token_in_use
from ..module_utils._operations.companions.systems import SETTINGS_DOC, opened
from ..module_utils._session.report import Report
from ..module_utils._settings.companions import AGENTIBRAIN
from ..module_utils._settings.host import Host

OPTIONS = Options(
    Host,
    settings=option("raw", SETTINGS_DOC, no_log=True),
    client=option("str", "The inventory host that will use the feed. Only the kernel's own may get a loopback URL."),
)


def _read(call: Call) -> dict[str, Any]:
    with opened(call.host, replace(call.request, check=True), AGENTIBRAIN, call.params) as system:
        return result_of(Report(), token=token_in_use(system.stack))


def main() -> None:
    run_on_host(OPTIONS, "status", _read)


if __name__ == "__main__":
    main()
