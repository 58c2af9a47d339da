#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: brain_identity
short_description: Provision or rotate the identities of a host's brains
version_added: 0.1.0
description:
  - Gives each instance that has an C(identity) its account, its grant and a working credential, and removes the account
    of an absent one. Without an operator token it does nothing.
  - The store is called from the controller, with C(brain_operator_token) or E(BINABIK_OPERATOR_TOKEN) for Google and
    C(brain_infisical_auth) or E(INFISICAL_TOKEN) for Infisical. Neither is ever sent to the host.
  - It also reads C(brain_identity_take_over), C(brain_rotate_older_than) and C(brain_rotate_emergency).
extends_documentation_fragment: binabik.brain._module.brain_identity
"""

EXAMPLES = r"""
- name: Provision the identities that the inventory declares
  binabik.brain.brain_identity:

- name: Rotate their credentials
  binabik.brain.brain_identity:
    rotate: true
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
pending_identities:
  description: The instances whose credential changed, or would. Unless it rotates, the module does not recreate them.
  returned: success
  type: list
  elements: str
unfinished:
  description: Whether another call has something to retire once the brains have been converged.
  returned: success
  type: bool
"""

from dataclasses import replace
from typing import Any

from ..module_utils._ansible.host_module import Call, run_on_host
from ..module_utils._ansible.options import Options, option
from ..module_utils._ansible.sealing import mask_reply
from ..module_utils._operations.identity.host_storage import HostStorage
from ..module_utils._operations.identity.remote import answer
from ..module_utils._settings.host import Host

OPTIONS = Options(
    Host,
    rotate=option(
        "bool", "Replace working credentials too, recreate their brains, and then disable the old ones.", default=False
    ),
    part=option(
        "str",
        "For a rotation in which another task recreates the brains: the part before that task, or the part after it.",
        choices=["before_deploy", "after_deploy"],
    ),
    journal=option("list", "Only add these changes of provider keys to the host's journal.", elements="list"),
    find_copies=option(
        "list", "Change nothing, and warn of each env file on the host that has one of these keys.", elements="str"
    ),
)


def _answer(call: Call) -> dict[str, Any]:
    """The action plugin leads, and asks for one step at a time."""
    question = call.params["question"]
    storage = HostStorage(call.host, replace(call.request, command="rotate" if call.params["rotate"] else "site"))
    return {"answer": mask_reply(answer(storage, question), question["pad"])}


def main() -> None:
    run_on_host(OPTIONS, "identity", _answer)


if __name__ == "__main__":
    main()
