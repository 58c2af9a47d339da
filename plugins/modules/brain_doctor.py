#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: brain_doctor
short_description: Try each assumption about the images, the robots and the host
version_added: 0.2.0
description:
  - Boots the images with no network to try their contract, reads each brain's missions, and tries the paths from each
    brain to memory and to its robot, the Docker SDK and Tailscale Serve.
  - Given an operator token, it tries the secret stores too, from the controller.
  - It changes nothing that lasts, and fails if an assumption is wrong.
extends_documentation_fragment: binabik.brain._module.brain_doctor
"""

EXAMPLES = r"""
- name: Find out which assumptions hold on this host
  binabik.brain.brain_doctor:
  register: doctor
  failed_when: false
"""

RETURN = r"""
checks:
  description: Each assumption's subject, text, verdict (confirmed, wrong or not tried) and detail, such as the fix.
  returned: unless the host was refused
  type: list
  elements: dict
  sample: [{subject: acme, assumption: reaches memory, verdict: confirmed, detail: ""}]
"""

from ..module_utils._ansible.host_module import run_on_host
from ..module_utils._ansible.options import Options
from ..module_utils._operations.doctor.doctor import examine
from ..module_utils._settings.host import Host

OPTIONS = Options(Host)


def main() -> None:
    run_on_host(OPTIONS, "doctor", lambda call: examine(call.host, call.request))


if __name__ == "__main__":
    main()
