#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: infisical_identity
short_description: Manage Infisical machine identities that can each read only their own secrets
version_added: 0.1.0
description:
  - Gives each identity Universal Auth, and read access to its robot's secrets, its site's and the company defaults.
  - An identity's C(isolation) says how. V(auto) uses an additional privilege or else a custom role, and fails where
    the plan allows neither. V(project) makes it a viewer of a project that serves its robot alone, on any plan.
  - With O(key_dir) it also keeps one proven client secret for each. Grants that someone else made are only reported.
  - It calls the REST API, since neither official SDK can manage identities.
  - Run it on the controller. For the brains of an inventory, the role C(binabik.brain.identity) does all this and
    delivers the client secrets.
extends_documentation_fragment: binabik.brain._module.infisical_identity
"""

EXAMPLES = r"""
- name: Give a brain an identity and a client secret
  binabik.brain.infisical_identity:
    url: https://eu.infisical.com
    project: fleet
    key_dir: ~/brain-keys
    identities:
      - {name: acme, robot_id: rap-2, site_id: hamburg}
  delegate_to: localhost

- name: Do the same on a free plan, with a project for the one robot
  binabik.brain.infisical_identity:
    url: https://eu.infisical.com
    project: rap-2-keys
    key_dir: ~/brain-keys
    identities:
      - {name: acme, robot_id: rap-2, isolation: project}
  delegate_to: localhost
"""

RETURN = r"""
changes:
  description: What changed, or would change.
  returned: success
  type: list
  elements: str
identities:
  description: By name, the C(account) and, where a credential is kept, its id in C(credential) and its C(secrets_file).
  returned: success
  type: dict
notices:
  description: What was found and left alone, such as foreign client secrets and further grants. Each is also a warning.
  returned: success
  type: list
  elements: str
steps:
  description: What only a person can do, such as giving a robot its credential.
  returned: success
  type: list
  elements: str
"""

from ..module_utils._ansible.options import Options
from ..module_utils._ansible.secret_store_module import IDENTITY_OPTIONS, INFISICAL_OPTIONS, run_on_store
from ..module_utils._operations.identity.standalone import converge_identities

OPTIONS = Options(**INFISICAL_OPTIONS, **IDENTITY_OPTIONS)


def main() -> None:
    run_on_store(OPTIONS, "infisical", converge_identities)


if __name__ == "__main__":
    main()
