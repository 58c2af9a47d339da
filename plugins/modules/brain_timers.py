#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: brain_timers
short_description: Set up a host's backup repository and its timers (internal)
version_added: 0.2.0
description:
  - Stores the repository's settings on the host, installs restic and prometheus_client where they are needed, and
    installs or removes the systemd timers for backups and metrics.
extends_documentation_fragment: binabik.brain._module.brain_timers
"""

EXAMPLES = r"""
- name: Set up the timers
  binabik.brain.brain_timers:
    label: "{{ inventory_hostname }}"
  become: true
"""

RETURN = r"""
user:
  description: The account that runs the brains.
  returned: success
  type: str
needs_root:
  description: Whether steps are left that only root can take.
  returned: success
  type: bool
needs_opening:
  description: Whether the host has yet to open its repository, which a call with O(open) does.
  returned: success
  type: bool
"""

from ..module_utils._ansible.host_module import Call, run_on_host
from ..module_utils._ansible.options import Options, option
from ..module_utils._operations.timers import set_up
from ..module_utils._session.report import Report
from ..module_utils._settings.backup import RepositoryOptions
from ..module_utils._settings.host import Host
from ..module_utils._settings.status import MetricsOptions

OPTIONS = Options(
    Host,
    RepositoryOptions,
    MetricsOptions,
    label=option("str", "The host's name in the repository.", required=True),
    open=option(
        "bool", "Open the repository, and create it if there is none. Do so one host at a time.", default=False
    ),
)


def _set_up(call: Call) -> Report:
    backups, metrics = call.read(RepositoryOptions), call.read(MetricsOptions)
    return set_up(call.host, call.request, backups, metrics, call.params["label"], opening=call.params["open"])


def main() -> None:
    run_on_host(OPTIONS, "timers", _set_up)


if __name__ == "__main__":
    main()
