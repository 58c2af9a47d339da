#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: brain_fail
short_description: Fail a host for an error that an earlier play put off (internal)
version_added: 0.2.0
description:
  - Unlike M(ansible.builtin.fail), it prints the message only once. It is an action plugin and contacts no host.
extends_documentation_fragment: binabik.brain._module.brain_fail
"""

EXAMPLES = r"""
- name: Fail each host whose backup failed
  binabik.brain.brain_fail:
    msg: "{{ brains_result.msg }}"
  when: brains_result.msg is defined
"""

RETURN = ""
