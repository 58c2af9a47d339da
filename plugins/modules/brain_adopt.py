#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: brain_adopt
short_description: Take over the containers that the old brainctl started
version_added: 0.1.0
description:
  - Reads each container's variables, mounts, ports and Serve entry, and writes the host's variables to a file on the
    controller. No secret leaves the host, and no container is touched.
  - Records on the host how each container differs from what the collection would make, so that
    M(binabik.brain.brain_host) calls it stale and does not restart it.
  - A variable that only a container has goes into that brain's secrets file, unless it is plainly no secret.
  - If the file exists, or the inventory lists the host's brains already, what was read goes to C(<file>.new).
  - Lists what is unsafe and what a recreate will change, each with its fix.
extends_documentation_fragment: binabik.brain._module.brain_adopt
"""

EXAMPLES = r"""
- name: Take over the host and write its variables
  binabik.brain.brain_adopt:
"""

RETURN = r"""
settings:
  description: The host's settings, without C(brain_) in front.
  returned: success
  type: dict
adopted:
  description: The containers that this run took over.
  returned: success
  type: list
  elements: str
findings:
  description: Each with its C(subject), C(problem) and C(fix), and whether it C(holds) the brain.
  returned: success
  type: list
  elements: dict
path:
  description: The file that holds the settings, or would in check mode.
  returned: when there are settings to write
  type: str
"""

from ..module_utils._ansible.host_module import run_on_host
from ..module_utils._ansible.options import Options
from ..module_utils._operations.adopt.takeover import adopt
from ..module_utils._settings.commands import AdoptOptions
from ..module_utils._settings.host import Host

OPTIONS = Options(Host, AdoptOptions)


def main() -> None:
    run_on_host(OPTIONS, "adopt", lambda call: adopt(call.host, call.request))


if __name__ == "__main__":
    main()
