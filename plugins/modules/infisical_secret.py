#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: infisical_secret
short_description: Keep provider keys in Infisical, at robot, site or company scope
version_added: 0.1.0
description:
  - Writes a secret only when its value differs. Brains read the new value by themselves, with no restart.
  - Infisical serves one value per name, so a replaced one is out of reach at once and O(grace_days) has no effect.
  - Run the module on the controller.
extends_documentation_fragment: binabik.brain._module.infisical_secret
"""

EXAMPLES = r"""
- name: Give one robot its own key, and every brain a default
  binabik.brain.infisical_secret:
    url: https://eu.infisical.com
    project: fleet
    secrets:
      - {key: ANTHROPIC_API_KEY, robot: rap-2, value: "{{ vault_acme_anthropic_key }}"}
      - {key: GROQ_API_KEY, company: true, value: "{{ vault_groq_key }}"}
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

from ..module_utils._ansible.options import Options
from ..module_utils._ansible.secret_store_module import INFISICAL_OPTIONS, SECRET_OPTIONS, run_on_store
from ..module_utils._operations.identity.standalone import converge_secrets

OPTIONS = Options(**INFISICAL_OPTIONS, **SECRET_OPTIONS)


def main() -> None:
    run_on_store(OPTIONS, "infisical", converge_secrets)


if __name__ == "__main__":
    main()
