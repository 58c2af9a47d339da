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
extends_documentation_fragment: binabik.brain._module.brain_update
attributes:
  check_mode:
    details: It asks the remotes and the registry, and writes nothing to the clones.
notes:
  - Building needs git and the docker command on the host. It uses buildx where that is installed.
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
"""


from ..module_utils._ansible.build_module import BUILDER_OPTIONS, session_for
from ..module_utils._ansible.host_module import Call, run_on_host
from ..module_utils._ansible.options import Options
from ..module_utils._operations.images.update import update
from ..module_utils._session.report import Report
from ..module_utils._settings.host import Host
from ..module_utils._settings.images import BuildOptions, UpdateOptions

OPTIONS = Options(Host, BuildOptions, UpdateOptions, **BUILDER_OPTIONS)


def _update(call: Call) -> Report:
    pull, force = call.read(UpdateOptions).pull, call.read(BuildOptions).rebuild
    with session_for(call) as session:
        return update(session, pull=pull, force=force, builds=call.params["builds"])


def main() -> None:
    run_on_host(OPTIONS, "update", _update)


if __name__ == "__main__":
    main()
