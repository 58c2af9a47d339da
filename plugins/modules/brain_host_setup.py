#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Prepare a machine to be a brain host."""

from __future__ import annotations

DOCUMENTATION = r"""
module: brain_host_setup
short_description: Prepare a machine to be a brain host (internal)
version_added: 0.1.0
description:
  - Installs the missing Python libraries and Docker from the distribution, starts the engine, creates the account and
    its directories, and makes the account Tailscale's operator where there is none.
  - An engine that is already installed is never replaced or restarted.
  - Without root it makes the changes only if none of them needs root. Otherwise it returns RV(needs_root), and the role
    C(binabik.brain.host) calls it again with C(become).
requirements:
  - Python 3.10 or later
  - Debian 12 or later, or Ubuntu 22.04 or later, if packages are missing
extends_documentation_fragment: binabik.brain._module.brain_host_setup
"""

EXAMPLES = r"""
- name: Prepare the machine for the account brains
  become: true
  binabik.brain.brain_host_setup:
    user: brains
    shared: /srv/brains/shared
"""

RETURN = r"""
steps:
  description: What was done, or is still to do.
  returned: success
  type: list
  elements: str
  sample: ["install docker.io, ca-certificates", "start the Docker engine"]
needs_root:
  description: Whether the steps were left undone because one of them needs root.
  returned: success
  type: bool
session_access:
  description:
    - Whether the account's session reached an engine. If not, the connection is closed, so that it logs in again.
    - Null in the session of root or of another account.
  returned: success
  type: bool
user:
  description: The account that owns the files.
  returned: success
  type: str
"""

from dataclasses import fields

from ..module_utils._ansible.host_module import Call, run_on_host
from ..module_utils._ansible.options import Options, option
from ..module_utils._operations.prepare.prepare import Preparation, Requirements, prepare
from ..module_utils._settings.host import Host

OPTIONS = Options(
    Host,
    packages=option("list", "Further packages to install.", elements="str", default=[]),
    builds=option("bool", "Whether the host builds images, and so needs git and an SSH client.", default=False),
    directories=option("bool", "Whether to create the directories.", default=True),
    local=option(
        "bool",
        "Whether Ansible itself runs on this machine. It then cannot log in again to pick up the docker group, so the "
        "account is also put on the access list of the engine's socket.",
        default=False,
    ),
    session_access=option("bool", "For a call as root, the RV(session_access) of the account's own call before it."),
)


def _prepare(call: Call) -> Preparation:
    requirements = Requirements(**{each.name: call.params[each.name] for each in fields(Requirements)})
    return prepare(call.host, requirements, check=call.request.check)


def main() -> None:
    run_on_host(OPTIONS, "prepare", _prepare)


if __name__ == "__main__":
    main()
