#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: brain_host
short_description: Converge a whole brain host
version_added: 0.1.0
description:
  - Writes brain.env, manifests and secrets files, and runs the memory container and every brain, with HTTPS through
    Tailscale Serve.
  - Validates everything before the first change. Changes one brain first and then the rest together, and undoes a
    deploy that does not become ready.
  - The keys of an instance, of O(memory) and of O(contract) are in the collection's C(docs/reference.md).
extends_documentation_fragment: binabik.brain._module.brain_host
"""

EXAMPLES = r"""
- name: Converge the host to its brain_* variables
  binabik.brain.brain_host:

- name: Run one brain
  binabik.brain.brain_host:
    secret_env:
      ANTHROPIC_API_KEY: "{{ vault_anthropic_key }}"
    instances:
      - {name: main, robot: rap-1, primary: true}
"""

RETURN = r"""
awaits_batch:
  description: The containers that would get a new image.
  returned: when O(wait_for_batch) held the deploy back
  type: list
  elements: str
instances:
  description: For each brain and for memory, its action, causes, result, url, port, robot_id, error and log.
  returned: unless the host was refused or is not prepared
  type: dict
  sample: {main: {action: recreate, causes: [ANTHROPIC_API_KEY changed], result: done, port: 8001}}
"""

from dataclasses import replace
from typing import Any

from ..module_utils._ansible.host_module import Call, run_on_host
from ..module_utils._ansible.options import REPORT_LACKS, Options, option
from ..module_utils._ansible.results import result_of
from ..module_utils._operations.install.stamp import installed_stamp
from ..module_utils._settings.host import Host

OPTIONS = Options(
    Host,
    report_lacks=REPORT_LACKS,
    wait_for_batch=option(
        "bool",
        "Change nothing, and return RV(awaits_batch), if a running container would get a new image.",
        default=False,
    ),
    ask_other_hosts=option(
        "bool",
        "Change nothing, and return C(lacks), if a brain is new here and so may wait to be moved.",
        default=False,
    ),
    pending_images=option(
        "list", "In check mode, images that an earlier task would have built.", elements="str", default=[]
    ),
    pending_identities=option(
        "list",
        "In check mode, instances whose credential an earlier task would have changed.",
        elements="str",
        default=[],
    ),
)


def _converge(call: Call) -> dict[str, Any]:
    # The controller imports this file for its OPTIONS, and does not need the engine.
    from ..module_utils._deploy.converge import converge
    from ..module_utils._session.prerequisites import layout_of

    params = call.params
    request = replace(
        call.request,
        pending_images=frozenset(params["pending_images"] if call.request.check else ()),
        pending_identities=frozenset(params["pending_identities"] if call.request.check else ()),
        wait_for_batch=params["wait_for_batch"],
        ask_other_hosts=params["ask_other_hosts"],
        stores=frozenset(params.get("stores", ())),
        provision_first=params.get("provision_first", False),
    )
    report = converge(call.host, request)
    if report.missing_prerequisites and not report.check:
        report.errors = [
            f"run the {role} role first: {'; '.join(why)}" for role, why in report.missing_prerequisites.items()
        ]
    return result_of(report, commands=None if report.missing_prerequisites else installed_stamp(layout_of(call.host)))


def main() -> None:
    run_on_host(OPTIONS, "site", _converge)


if __name__ == "__main__":
    main()
