#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: companion_info
short_description: Measure brain-v42 and agentibrain
version_added: 0.1.0
description:
  - Probes each container. For brain-v42 it adds both schema heads, and that a request with no bearer gets 401. For
    agentibrain it adds the age and duration of the last tick, and the spans in ClickHouse.
  - It takes no lock and changes nothing.
extends_documentation_fragment: binabik.brain._module.companion_info
"""

EXAMPLES = r"""
- name: Fail unless brain-v42 is alive
  binabik.brain.companion_info:
    systems: [brain_v42]
    status_fail_on: degraded
"""

RETURN = r"""
status:
  description: By system, its verdict and its signals, each with a verdict, what was measured and any fix.
  returned: when the host could be probed
  type: dict
  sample:
    brain_v42:
      verdict: alive
      signals:
        auth: {verdict: alive, detail: a request with no bearer gets 401, fix: ""}
"""


from ..module_utils._ansible.host_module import Call, run_on_host
from ..module_utils._ansible.options import Options, option
from ..module_utils._operations.companions.systems import status
from ..module_utils._session.report import Report
from ..module_utils._settings.companions import SYSTEMS
from ..module_utils._settings.host import Host
from ..module_utils._settings.status import StatusOptions

OPTIONS = Options(
    Host,
    StatusOptions,
    systems=option("list", "The systems to probe.", elements="str", choices=list(SYSTEMS), required=True),
    settings=option(
        "raw", "By system, its settings as its own module takes them. Left out, the roles' variables.", no_log=True
    ),
)


def _probe(call: Call) -> Report:
    settings = {system: (call.params["settings"] or {}).get(system) for system in call.params["systems"]}
    return status(call.host, call.request, settings, call.read(StatusOptions))


def main() -> None:
    run_on_host(OPTIONS, "status", _probe)


if __name__ == "__main__":
    main()
