#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: agentibrain
short_description: Install or upgrade the agentibrain kernel
version_added: 0.1.0
description:
  - Runs the API behind a token, one tick runner, and whichever further services the settings ask for.
  - A new vault is scaffolded with the C(agentibrain) command, which the controller then needs.
  - Before an image changes, the vault is copied. If a new container fails, the old ones come back on that copy.
author: The binabik.brain maintainers (@binabik)
extends_documentation_fragment:
  - binabik.brain._host
  - binabik.brain._common.report_lacks
  - binabik.brain._companion
attributes:
  check_mode:
    support: full
  diff_mode:
    support: full
options:
  rotate:
    description:
      - What to rotate, as a list or with commas. V(agentibrain_secrets) counts here.
      - The words for other kinds of secret are ignored.
    type: raw
"""

EXAMPLES = r"""
- name: Run the kernel with amygdala, from the images that the inventory pins
  binabik.brain.agentibrain:
    settings:
      api_image: "{{ pinned_api_image }}"
      ops_image: "{{ pinned_ops_image }}"
      amygdala: true
"""

RETURN = r"""
actions:
  description: Each change and its cause.
  returned: success
  type: list
  elements: str
  sample: ["recreate tick: INFERENCE_URL added"]
lacks:
  description: Why the host is not prepared, under the key C(host). Empty if it is.
  returned: success
  type: dict
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._ansible import boot  # noqa: F401
from ..module_utils._ansible.host_module import HOST_OPTIONS, Call, result_of, run
from ..module_utils._operations.companions.agentibrain.vault import NeedsScaffold
from ..module_utils._operations.companions.systems import CONVERGE_OPTIONS, opened
from ..module_utils._settings.companions import AGENTIBRAIN


def _converge(call: Call) -> dict[str, Any]:
    try:
        with opened(call.host, call.request, AGENTIBRAIN, call.params) as system:
            return result_of(system.apply())
    except NeedsScaffold as error:
        # The action plugin makes one and calls again.
        return {"failed": True, "msg": str(error), "needs_scaffold": True}


def main() -> None:
    run(AnsibleModule({**HOST_OPTIONS, **CONVERGE_OPTIONS}, supports_check_mode=True), AGENTIBRAIN, _converge)


if __name__ == "__main__":
    main()
