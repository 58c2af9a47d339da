#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: brain_commands
short_description: Install brainctl and provision-identity on a brain host
version_added: 0.1.0
description:
  - Copies the controller's version of both commands to C(<shared>/brainctl/<prefix>/), compiles them, and links them
    onto the account's PATH. They then run with no Ansible, on the paths that the inventory chose.
  - Makes an old C(<root>/brainctl) script run the new command, in a way that git neither shows nor undoes.
  - It needs no root. M(binabik.brain.brain_host) calls it when a host's commands are missing or of another version.
author: The binabik.brain maintainers (@binabik)
extends_documentation_fragment:
  - binabik.brain._host
attributes:
  check_mode:
    support: full
  diff_mode:
    support: full
options:
  bin_dir:
    description:
      - The directory to link the commands into. An empty string makes no links.
      - Left out, it is the variable C(brain_bin_dir), or else C(~/.local/bin) and, in a run as root, C(/usr/local/bin).
        With a O(prefix) other than the default there are no links unless this asks for them.
    type: raw
  bundle:
    description: Set by the module's action plugin, which packs the commands' files into it. Leave it out.
    type: str
"""

EXAMPLES = r"""
- name: Install the commands
  binabik.brain.brain_commands:

- name: Put them on everyone's PATH
  binabik.brain.brain_commands:
    bin_dir: /usr/local/bin
  become: true
"""

RETURN = r"""
path:
  description: The installed C(brainctl).
  returned: unless the host is not prepared
  type: str
actions:
  description: Each change.
  returned: success
  type: list
  elements: str
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._ansible import boot  # noqa: F401
from ..module_utils._ansible.host_module import HOST_OPTIONS, Call, run
from ..module_utils._operations.install.install import install, unpack


def _install(call: Call) -> dict[str, Any]:
    done = install(call.host, call.request, unpack(call.params["bundle"]), call.params["bin_dir"])
    result = {"changed": bool(done.actions), "path": str(done.path), "actions": done.actions, "warnings": done.warnings}
    return {**result, "diff": {"prepared": "\n".join(done.actions)}} if done.actions else result


def main() -> None:
    # The bundle is no secret, but too long for the host's log.
    options = {"bin_dir": {"type": "raw"}, "bundle": {"type": "str", "no_log": True}}
    run(AnsibleModule({**HOST_OPTIONS, **options}, supports_check_mode=True), "brain_commands", _install)


if __name__ == "__main__":
    main()
