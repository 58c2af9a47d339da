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
author: The binabik.brain maintainers (@binabik)
extends_documentation_fragment:
  - binabik.brain._host
  - binabik.brain._images
attributes:
  check_mode:
    support: full
    details: It asks the remotes, and writes nothing to the clones.
  diff_mode:
    support: full
options:
  only_lacking:
    description: Leave alone each image that is on the host and whose part of O(sources) has not changed.
    type: bool
    default: false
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
actions:
  description: Each change and its cause.
  returned: success
  type: list
  elements: str
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._ansible import boot  # noqa: F401
from ..module_utils._ansible.build_module import BUILD_OPTIONS, session_for
from ..module_utils._ansible.host_module import Call, result_of, run
from ..module_utils._operations.images.build import build


def _build(call: Call) -> dict[str, Any]:
    options = call.params
    with session_for(call) as session:
        return result_of(
            build(session, force=options["rebuild"], only_lacking=options["only_lacking"], builds=options["builds"])
        )


def main() -> None:
    options = {**BUILD_OPTIONS, "only_lacking": {"type": "bool", "default": False}}
    run(AnsibleModule(options, supports_check_mode=True), "build", _build)


if __name__ == "__main__":
    main()
