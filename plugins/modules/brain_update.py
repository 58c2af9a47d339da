#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: brain_update
short_description: Pull, build, and take brains to the new images
version_added: 0.1.0
description:
  - Pulls the clones and builds, or pulls the images from their registry. Then it recreates the brains in O(only), or
    all that are not held, through the gate and undo of M(binabik.brain.brain_host).
  - A tag moves only once its image has passed the gate. Memory restarts only if its own image changed.
author: The binabik.brain maintainers (@binabik)
extends_documentation_fragment:
  - binabik.brain._host
  - binabik.brain._images
attributes:
  check_mode:
    support: full
    details: It asks the remotes and the registry, and writes nothing to the clones.
  diff_mode:
    support: full
options:
  pull:
    description: Turn it off to ship what is checked out, or already tagged, as it is.
    type: bool
    default: true
"""

EXAMPLES = r"""
- name: Update one brain
  binabik.brain.brain_update:
    only: [acme]
"""

RETURN = r"""
instances:
  description: What happened to each brain and to memory, as for M(binabik.brain.brain_host).
  returned: unless the host was refused or a build failed
  type: dict
sources:
  description: Each repository, as for M(binabik.brain.brain_image).
  returned: with RV(instances)
  type: dict
images:
  description: The id that each reference points at afterwards.
  returned: with RV(instances)
  type: dict
actions:
  description: Each change and its cause.
  returned: with RV(instances)
  type: list
  elements: str
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._ansible import boot  # noqa: F401
from ..module_utils._ansible.build_module import BUILD_OPTIONS, session_for
from ..module_utils._ansible.host_module import Call, result_of, run
from ..module_utils._operations.images.update import update


def _update(call: Call) -> dict[str, Any]:
    options = call.params
    with session_for(call) as session:
        return result_of(update(session, pull=options["pull"], force=options["rebuild"], builds=options["builds"]))


def main() -> None:
    options = {**BUILD_OPTIONS, "pull": {"type": "bool", "default": True}}
    run(AnsibleModule(options, supports_check_mode=True), "update", _update)


if __name__ == "__main__":
    main()
