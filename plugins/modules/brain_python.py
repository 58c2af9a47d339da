#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: brain_python
short_description: Install Python on a bare machine (internal)
version_added: 0.2.0
description:
  - Unlike M(ansible.builtin.raw), it says that it is still working. It is an action plugin, and needs only a shell.
extends_documentation_fragment: binabik.brain._module.brain_python
"""

EXAMPLES = r"""
- name: Install Python
  binabik.brain.brain_python:
    script: "{{ host_python_script }}"
"""

RETURN = ""
