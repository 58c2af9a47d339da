#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: brain_audit_info
short_description: Audit the isolation, identities and secrets of a brain host
version_added: 0.1.0
description:
  - For each identity, reads its keys and grants from its store, and tries what the credential on the host can do.
  - Tries the other brains' ports from inside each customer's container, and each brain's key and memory token.
  - Also checks mounts, file modes, access that outlived its brain, and what earlier rotations left to do.
  - Changes nothing, and does not fail on a finding. M(binabik.brain.brain_audit_report) does that.
  - The stores are called from the controller, with the operator's token from C(brain_operator_token),
    C(brain_infisical_auth) or their environment variables. The token never reaches the host.
  - A key that is older than C(brain_audit_max_age) days, by default 90, is a finding.
extends_documentation_fragment: binabik.brain._module.brain_audit_info
"""

EXAMPLES = r"""
- name: Audit the host
  binabik.brain.brain_audit_info:
  register: audit_result
"""

RETURN = r"""
customers:
  description: By customer, the names of its brains.
  returned: success
  type: dict
checks:
  description: Every check, each with a subject, a check, what it takes to pass, and its result.
  returned: success
  type: list
  elements: dict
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
"""

from dataclasses import asdict
from typing import Any

from ..module_utils._ansible.host_module import Call, run_on_host
from ..module_utils._ansible.options import Options
from ..module_utils._ansible.results import result_of
from ..module_utils._operations.audit.host import audit_host
from ..module_utils._settings.audit import AuditOptions
from ..module_utils._settings.host import Host

OPTIONS = Options(Host, AuditOptions)


def _audit(call: Call) -> dict[str, Any]:
    report = audit_host(call.host, call.request, call.read(AuditOptions).audit_max_age)
    return result_of(report, removed=list(map(asdict, report.removed)))


def main() -> None:
    run_on_host(OPTIONS, "audit", _audit)


if __name__ == "__main__":
    main()
