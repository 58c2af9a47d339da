#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: brain_fleet_info
short_description: Sum up the statuses of a play's hosts (internal)
version_added: 0.2.0
description:
  - Gathers what M(binabik.brain.brain_host_info) registered on each host of the play into one table and one document.
  - It is an action plugin and contacts no host. Run it once.
extends_documentation_fragment: binabik.brain._module.brain_fleet_info
"""

EXAMPLES = r"""
- name: Show the fleet
  binabik.brain.brain_fleet_info:
    registered: brains_result
  run_once: true
"""

RETURN = r"""
fleet:
  description:
    - C(format), the worst C(verdict), and under C(hosts) each host's status.
    - A host that did not answer has the verdict V(unreachable) and an C(error).
  returned: always
  type: dict
"""
