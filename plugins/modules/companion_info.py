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
author: The binabik.brain maintainers (@binabik)
extends_documentation_fragment:
  - binabik.brain._host
  - binabik.brain._operations.status
attributes:
  check_mode:
    support: full
  diff_mode:
    support: N/A
options:
  systems:
    description: The systems to probe.
    type: list
    elements: str
    choices: [brain_v42, agentibrain]
    required: true
  settings:
    description:
      - By system, its settings as M(binabik.brain.brain_v42) and M(binabik.brain.agentibrain) take them.
      - Left out, they are the roles' variables.
    type: raw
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

import json
from dataclasses import replace
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._ansible import boot  # noqa: F401
from ..module_utils._ansible.host_module import HOST_OPTIONS, Call, run
from ..module_utils._operations.companions.systems import opened
from ..module_utils._settings.companions import SYSTEMS
from ..module_utils._settings.status import parse_options


def _probe(call: Call) -> dict[str, Any]:
    options, found = parse_options(call.params), []
    for name in call.params["systems"]:
        params = {"settings": (call.params["settings"] or {}).get(name)}
        with opened(call.host, replace(call.request, check=True), name, params) as system:
            found.append(system.measure())
    data = {each.system: each.as_dict() for each in found}
    tables = [line for each in found for line in (*each.lines(), "")]
    report = json.dumps(data, indent=2).splitlines() if options.status_format == "json" else tables
    result = {"changed": False, "status": data, "report": report}
    failures = options.failures({each.system: each.verdict for each in found})
    return {**result, "failed": True, "msg": ", ".join(failures)} if failures else result


def main() -> None:
    options = {
        "systems": {"type": "list", "elements": "str", "choices": list(SYSTEMS), "required": True},
        "settings": {"type": "raw", "no_log": True},
        "status_format": {"type": "raw"},
        "status_fail_on": {"type": "raw"},
    }
    run(AnsibleModule({**HOST_OPTIONS, **options}, supports_check_mode=True), "status", _probe)


if __name__ == "__main__":
    main()
