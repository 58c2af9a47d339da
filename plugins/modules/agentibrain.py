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
  - Before an image changes, the vault is copied. If a new container fails, the old ones come back, and files
    that it destroyed are put back from that copy.
extends_documentation_fragment: binabik.brain._module.agentibrain
"""

EXAMPLES = r"""
- name: Run the kernel with amygdala, from the images that the inventory pins
  binabik.brain.agentibrain:
    settings:
      api_image: "{{ pinned_api_image }}"
      ops_image: "{{ pinned_ops_image }}"
      amygdala: true
"""

RETURN = ""

from typing import Any

from ..module_utils._ansible.host_module import Call, run_on_host
from ..module_utils._ansible.options import REPORT_LACKS, Options, option
from ..module_utils._ansible.results import failure
from ..module_utils._operations.companions.agentibrain.vault import NeedsScaffold
from ..module_utils._operations.companions.systems import SETTINGS_DOC, opened
from ..module_utils._session.report import Report
from ..module_utils._settings.companions import AGENTIBRAIN
from ..module_utils._settings.host import Host

OPTIONS = Options(
    Host,
    settings=option("raw", SETTINGS_DOC, no_log=True),
    rotate=option("raw", "Secrets to rotate: V(agentibrain_secrets)."),
    report_lacks=REPORT_LACKS,
)


def _deploy(call: Call) -> Report | dict[str, Any]:
    try:
        with opened(call.host, call.request, AGENTIBRAIN, call.params) as system:
            return system.apply()
    except NeedsScaffold as error:
        # The action plugin makes one and calls again.
        return {**failure(error), "needs_scaffold": True}


def main() -> None:
    run_on_host(OPTIONS, AGENTIBRAIN, _deploy)


if __name__ == "__main__":
    main()
