#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: brain_audit_report
short_description: Save the audits of a play's hosts, and fail on findings (internal)
version_added: 0.1.0
description:
  - Gathers what M(binabik.brain.brain_audit_info) registered on each host of the play into one JSON file.
  - Fails if there is a finding. A host that gave no result counts as one.
  - It is an action plugin and contacts no host. Run it once.
extends_documentation_fragment: binabik.brain._module.brain_audit_report
attributes:
  check_mode:
    support: full
    details: The file is not written.
  diff_mode:
    support: none
"""

EXAMPLES = r"""
- name: Save the audit, and fail on findings
  binabik.brain.brain_audit_report:
    path: brain-audit.json
    registered: audit_result
  run_once: true
"""

RETURN = r"""
findings:
  description: The number of findings on all hosts.
  returned: always
  type: int
path:
  description: This run's own file, which no later run replaces.
  returned: always
  type: str
"""
