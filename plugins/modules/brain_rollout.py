#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: brain_rollout
short_description: Stop a rollout that an earlier host did not finish (internal)
version_added: 0.2.0
description:
  - Fails if a host that comes before this batch failed or could not be reached. Ansible's own C(any_errors_fatal) lets
    the next batch begin after an unreachable one.
  - It is an action plugin and contacts no host. Run it once in each batch.
extends_documentation_fragment: binabik.brain._module.brain_rollout
attributes:
  diff_mode:
    support: N/A
"""

EXAMPLES = r"""
- name: Stop unless every earlier host is done
  binabik.brain.brain_rollout:
  run_once: true
"""

RETURN = ""
