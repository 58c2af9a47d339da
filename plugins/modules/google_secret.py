#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: google_secret
short_description: Keep provider keys in Secret Manager, at robot, site or company scope
version_added: 0.1.0
description:
  - Adds a version only when the value differs, and disables a replaced version once its grace period is over.
  - Brains read the new value by themselves, with no restart. Run the module on the controller.
requirements: [google-cloud-iam, google-cloud-resource-manager, google-cloud-secret-manager]
extends_documentation_fragment: binabik.brain._module.google_secret
"""

EXAMPLES = r"""
- name: Give one robot its own key, and every brain a default
  binabik.brain.google_secret:
    project: acme-dev
    secrets:
      - {key: ANTHROPIC_API_KEY, robot: rap-2, value: "{{ vault_acme_anthropic_key }}"}
      - {key: GROQ_API_KEY, company: true, value: "{{ vault_groq_key }}"}
      - {key: OPENAI_API_KEY, site: hamburg, state: absent}
  delegate_to: localhost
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

from ..module_utils._ansible.options import Options, option
from ..module_utils._ansible.secret_store_module import GOOGLE_OPTIONS, SECRET_OPTIONS, run_on_store
from ..module_utils._operations.identity.standalone import converge_secrets

REGIONS = option("list", "Where new secrets are kept, if policy forbids global replication.", elements="str")
OPTIONS = Options(**GOOGLE_OPTIONS, **SECRET_OPTIONS, regions=REGIONS)


def main() -> None:
    run_on_store(OPTIONS, "google", converge_secrets)


if __name__ == "__main__":
    main()
