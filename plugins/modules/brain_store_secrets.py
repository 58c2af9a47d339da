#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: brain_store_secrets
short_description: Write the provider keys that the inventory declares (internal)
version_added: 0.1.0
description:
  - Writes the C(brain_store_secrets) of every host in the play to the store of the brains that read them.
  - A value that someone else changed in the store is refused unless C(brain_overwrite) has the secret's id.
  - It is an action plugin and contacts no host. Run it once. Without an operator token it changes nothing.
extends_documentation_fragment: binabik.brain._module.brain_store_secrets
"""

EXAMPLES = r"""
- name: Write the declared provider keys
  binabik.brain.brain_store_secrets:
  run_once: true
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
"""
