#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: brain_clean
short_description: List what takes space on a brain host, and delete what is selected
version_added: 0.2.0
description:
  - Lists data that was set aside, snapshots, the data of removed brains, archives, and unused images and volumes.
  - Deletes only the items that O(clean_names) or O(clean_all) selects. Nothing that a container uses is listed.
extends_documentation_fragment: binabik.brain._module.brain_clean
"""

EXAMPLES = r"""
- name: List what could be deleted
  binabik.brain.brain_clean:

- name: Delete data that was set aside a month ago or more
  binabik.brain.brain_clean:
    clean_all: [set-aside]
    clean_older_than: 30
"""

RETURN = r"""
listed:
  description: What could be deleted when the run began. Each has C(name), C(kind), C(bytes), C(days_old) and C(what).
  returned: unless the host was refused
  type: list
  elements: dict
deleted:
  description: The names of the items that were deleted, or in check mode would be.
  returned: unless the host was refused
  type: list
  elements: str
free_bytes:
  description: The free space on the disk of O(shared).
  returned: unless the host was refused
  type: int
"""


from ..module_utils._ansible.host_module import Call, run_on_host
from ..module_utils._ansible.options import Options, option
from ..module_utils._operations.clean import clean
from ..module_utils._session.report import Report
from ..module_utils._settings.clean import CleanOptions
from ..module_utils._settings.host import Host

OPTIONS = Options(
    Host,
    CleanOptions,
    archives=option("str", "The directory of the backup archives, if not the usual one.", default=""),
)


def _clean(call: Call) -> Report:
    return clean(call.host, call.request, call.read(CleanOptions), call.params["archives"])


def main() -> None:
    run_on_host(OPTIONS, "clean", _clean)


if __name__ == "__main__":
    main()
