#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: agentibrain_feed_info
short_description: Get the URL and token of an agentibrain feed
version_added: 0.1.0
description:
  - Returns the token that the API runs with. Give the task C(no_log).
  - Delegated to the kernel's host, it reads that host's variables.
author: The binabik.brain maintainers (@binabik)
extends_documentation_fragment:
  - binabik.brain._host
  - binabik.brain._companion
attributes:
  check_mode:
    support: full
  diff_mode:
    support: N/A
options:
  client:
    description: The inventory host that is to use the feed. Any but the kernel's own is refused a loopback URL.
    type: str
"""

EXAMPLES = r"""
- name: Ask the kernel for its feed
  binabik.brain.agentibrain_feed_info:
  delegate_to: lab1
  register: feed
  no_log: true
"""

RETURN = r"""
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

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._ansible import boot  # noqa: F401
from ..module_utils._ansible.host_module import HOST_OPTIONS, Call, run
from ..module_utils._operations.companions.agentibrain.system import token_in_use
from ..module_utils._operations.companions.systems import opened
from ..module_utils._settings.companions import AGENTIBRAIN


def _read(call: Call) -> dict[str, Any]:
    with opened(call.host, replace(call.request, check=True), AGENTIBRAIN, call.params) as system:
        return {"changed": False, "token": token_in_use(system.stack)}


def main() -> None:
    options = {"settings": {"type": "raw", "no_log": True}, "client": {"type": "str"}}
    run(AnsibleModule({**HOST_OPTIONS, **options}, supports_check_mode=True), "status", _read)


if __name__ == "__main__":
    main()
