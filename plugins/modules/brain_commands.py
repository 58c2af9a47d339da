#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: brain_commands
short_description: Install brainctl and provision-identity on a brain host (internal)
version_added: 0.1.0
description:
  - Copies the controller's version of both commands to C(<shared>/brainctl/<prefix>/), and links them onto
    the account's PATH. They then run with no Ansible, on the paths that the inventory chose.
  - Makes an old C(<root>/brainctl) script run the new command, in a way that git neither shows nor undoes.
  - It needs no root. M(binabik.brain.brain_host) calls it when a host's commands are missing or of another version.
extends_documentation_fragment: binabik.brain._module.brain_commands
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
"""

from ..module_utils._ansible.host_module import Call, run_on_host
from ..module_utils._ansible.options import Options, option
from ..module_utils._operations.install.install import Installation, install, unpack
from ..module_utils._settings.commands import InstallOptions
from ..module_utils._settings.host import Host

OPTIONS = Options(
    Host,
    InstallOptions,
    # The bundle is no secret, but too long for the host's log.
    bundle=option("str", "The commands' files, packed by the action plugin. Leave it out.", no_log=True),
)


def _install(call: Call) -> Installation:
    return install(call.host, call.request, unpack(call.params["bundle"]), call.read(InstallOptions).bin_dir)


def main() -> None:
    run_on_host(OPTIONS, "brain_commands", _install)


if __name__ == "__main__":
    main()
