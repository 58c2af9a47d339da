#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: brain_inventory
short_description: Validate the brain hosts of a play (internal)
version_added: 0.1.0
description:
  - Checks the C(brain_*) variables of every host in the play, on the controller, and reports all faults at once.
  - Also refuses a name in C(brain_only) that no host has, and an identity that two hosts claim.
  - It is an action plugin and contacts no host. Run it once.
extends_documentation_fragment: binabik.brain._module.brain_inventory
attributes:
  diff_mode:
    support: N/A
"""

EXAMPLES = r"""
- name: Validate the inventory
  binabik.brain.brain_inventory:
  run_once: true
"""

RETURN = r"""
msg:
  description: Every fault, one on each line.
  returned: failure
  type: str
"""
