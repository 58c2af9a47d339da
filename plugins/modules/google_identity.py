#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: google_identity
short_description: Manage service accounts that can each read only their own secrets
version_added: 0.1.0
description:
  - Gives each identity a service account and one conditional C(roles/secretmanager.secretAccessor) binding, with one
    policy write for the whole list. Other bindings, members, keys and audit settings stay as they are.
  - With O(key_dir) it also keeps one proven key for each. Where organisation policy forbids keys, it lets the
    identity's C(impersonator) create tokens, and returns the steps that remain.
  - Run it on the controller. For the brains of an inventory, the role C(binabik.brain.identity) does all this and
    delivers the keys.
requirements: [google-cloud-iam, google-cloud-resource-manager, google-cloud-secret-manager]
extends_documentation_fragment: binabik.brain._module.google_identity
"""

EXAMPLES = r"""
- name: Give a brain and its robot an account and a key each
  binabik.brain.google_identity:
    project: acme-dev
    key_dir: ~/brain-keys
    identities:
      - {name: acme, robot_id: rap-2, site_id: hamburg}
      - {name: rap-2, kind: robot, site_id: hamburg}
  delegate_to: localhost

- name: Remove an account that a retired host left behind
  binabik.brain.google_identity:
    project: acme-dev
    owner: lab1-3fa9c2d1
    identities:
      - {name: old, state: absent}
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
  description: What was found and left alone, such as foreign keys and further grants. Each is also a warning.
  returned: success
  type: list
  elements: str
steps:
  description: What only a person can do, such as the commands that remain where keys are forbidden.
  returned: success
  type: list
  elements: str
"""

from ..module_utils._ansible.options import Options
from ..module_utils._ansible.secret_store_module import GOOGLE_OPTIONS, IDENTITY_OPTIONS, run_on_store
from ..module_utils._operations.identity.standalone import converge_identities

OPTIONS = Options(**GOOGLE_OPTIONS, **IDENTITY_OPTIONS)


def main() -> None:
    run_on_store(OPTIONS, "google", converge_identities)


if __name__ == "__main__":
    main()
