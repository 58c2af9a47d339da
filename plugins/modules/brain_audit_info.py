#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: brain_audit_info
short_description: Audit the identities and secret files of a brain host
version_added: 0.1.0
description:
  - For each identity, reads its keys and grants from its store, and tries what the credential on the host can do.
  - Also checks the modes of the files that hold secrets, and what earlier rotations left to do.
  - Changes nothing, and does not fail on a finding. M(binabik.brain.brain_audit_report) does that.
  - The stores are called from the controller, with the operator's token from C(brain_operator_token),
    C(brain_infisical_auth) or their environment variables. The token never reaches the host.
  - A key that is older than C(brain_audit_max_age) days, by default 90, is a finding.
author: The binabik.brain maintainers (@binabik)
extends_documentation_fragment:
  - binabik.brain._host
attributes:
  check_mode:
    support: full
  diff_mode:
    support: N/A
    details: It changes nothing.
"""

EXAMPLES = r"""
- name: Audit the host
  binabik.brain.brain_audit_info:
  register: audit_result
"""

RETURN = r"""
identities:
  description: For each identity, its instance, kind, store, project, account, keys, proofs and notes.
  returned: success
  type: list
  elements: dict
findings:
  description: What is wrong, each with a subject (an instance, or nothing for the host), a check and a text.
  returned: success
  type: list
  elements: dict
  sample: [{subject: acme, check: key age, text: "key 1f0c is 120 days old, over the limit of 90"}]
report:
  description: The lines of the table that is printed.
  returned: success
  type: list
  elements: str
"""

from dataclasses import asdict
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._ansible import boot  # noqa: F401
from ..module_utils._ansible.host_module import HOST_OPTIONS, Call, run
from ..module_utils._operations.audit.host import host_findings


def _audit(call: Call) -> dict[str, Any]:
    return {"changed": False, "findings": list(map(asdict, host_findings(call.host, call.request)))}


def main() -> None:
    run(AnsibleModule(HOST_OPTIONS, supports_check_mode=True), "audit", _audit)


if __name__ == "__main__":
    main()
