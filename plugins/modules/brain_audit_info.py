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
extends_documentation_fragment: binabik.brain._module.brain_audit_info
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
"""

from ..module_utils._ansible import boot  # noqa: F401
from ..module_utils._ansible.host_module import run_on_host
from ..module_utils._ansible.options import Options
from ..module_utils._operations.audit.host import audit_host
from ..module_utils._settings.host import Host

OPTIONS = Options(Host)


def main() -> None:
    run_on_host(OPTIONS, "audit", lambda call: audit_host(call.host, call.request))


if __name__ == "__main__":
    main()
