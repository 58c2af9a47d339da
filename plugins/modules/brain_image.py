#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: brain_image
short_description: Build the brain and memory images from their sources
version_added: 0.1.0
description:
  - Clones what O(sources) names and the host lacks, fetches each clone and reports how it stands, and builds each image
    whose sources' content changed. Without O(sources) it uses the clones that are there.
  - It moves a checkout only if its declared URL or ref changed, and never discards local work.
  - It restarts nothing. Running brains become stale, unless the build follows from a change to O(sources).
extends_documentation_fragment: binabik.brain._module.brain_image
attributes:
  check_mode:
    details: It asks the remotes, and writes nothing to the clones.
notes:
  - Building needs git and the docker command on the host. It uses buildx where that is installed.
"""

EXAMPLES = r"""
- name: Build from the inventory's brain_sources
  binabik.brain.brain_image:

- name: Build the brains' image from two branches
  binabik.brain.brain_image:
    sources:
      repositories:
        brain-host: git@git.example.com:robots/brain-host.git
        robot-voice-chat: {url: "git@git.example.com:robots/robot-voice-chat.git", ref: main}
        robot-mcp-kit: {url: "git@git.example.com:robots/robot-mcp-kit.git", ref: next}
"""

RETURN = r"""
sources:
  description: For each repository its path, commit, branch, whether it is dirty, and how it stands with its remote.
  returned: success
  type: dict
  sample: {robot-mcp-kit: {commit: 3f2a91c07b1e, branch: main, dirty: false, behind: 2, remote: 2 behind}}
images:
  description: The id that each reference points at. In check mode it is null for one that has yet to be built.
  returned: success
  type: dict
pending_images:
  description: In check mode, the references that would change. Pass them on to M(binabik.brain.brain_host).
  returned: success
  type: list
  elements: str
"""


from ..module_utils._ansible.build_module import BUILDER_OPTIONS, session_for
from ..module_utils._ansible.host_module import Call, run_on_host
from ..module_utils._ansible.options import Options
from ..module_utils._operations.images.build import build
from ..module_utils._session.report import Report
from ..module_utils._settings.host import Host
from ..module_utils._settings.images import BuildOptions, ImageRoleOptions

OPTIONS = Options(Host, BuildOptions, ImageRoleOptions, **BUILDER_OPTIONS)


def _build(call: Call) -> Report:
    force, only_lacking = call.read(BuildOptions).rebuild, call.read(ImageRoleOptions).only_lacking
    with session_for(call) as session:
        return build(session, force=force, only_lacking=only_lacking, builds=call.params["builds"])


def main() -> None:
    run_on_host(OPTIONS, "build", _build)


if __name__ == "__main__":
    main()
