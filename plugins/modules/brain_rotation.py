#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: brain_rotation
short_description: Begin a rotation, and replace provider keys in the store (internal)
version_added: 0.1.0
description:
  - Validates C(brain_rotate) and returns what each host has to do. With O(write), it writes the provider keys.
  - Except in an emergency, a secret that any host declares in C(brain_store_secrets) is refused.
  - It is an action plugin and contacts no host. Run it once.
extends_documentation_fragment: binabik.brain._module.brain_rotation
"""

EXAMPLES = r"""
- name: Begin the rotation
  binabik.brain.brain_rotation:
  run_once: true
  register: rotation
"""

RETURN = r"""
changes:
  description: What changed, or would change.
  returned: success
  type: list
  elements: str
replaced:
  description: The secrets that had another value before. Revoke that value at its provider.
  returned: success
  type: list
  elements: str
identities:
  description: Whether identities are to be rotated.
  returned: unless O(write) is set
  type: bool
provider_keys:
  description: The names of the provider keys that were given.
  returned: success
  type: list
  elements: str
host_secrets:
  description: The kinds of host secret to rotate.
  returned: success
  type: list
  elements: str
"""
