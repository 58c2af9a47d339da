#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: brain_host_info
short_description: Probe a host's brains and explain what is wrong with them
version_added: 0.1.0
description:
  - Probes each brain's container, its readiness, its robot and its memory token, and reads its boot lines.
  - A brain is V(broken) if it is not running or not ready, V(degraded) if anything else is wrong, and else V(alive).
  - It changes nothing and takes no lock. O(only) narrows it.
extends_documentation_fragment: binabik.brain._module.brain_host_info
"""

EXAMPLES = r"""
- name: Probe the brains
  binabik.brain.brain_host_info:
  register: probed

- name: Require acme's robot
  ansible.builtin.assert:
    that: probed.status.brains.acme.robot == 'answers'
"""

RETURN = r"""
status:
  description: The host's status. It holds no secret.
  returned: whenever the host answers, even if O(status_fail_on) fails the task
  type: dict
  contains:
    format:
      description: The version of this layout.
      type: int
    time:
      description: When the probes ended, in ISO 8601.
      type: str
    verdict:
      description: The worst verdict on the host.
      type: str
    brains:
      description:
        - By name, each brain's C(verdict), C(container), C(ready), C(robot), C(memory), C(url), C(robot_id), C(image),
          C(commits), C(stale), C(credentials), C(last_stop), C(servers), C(findings), C(log), C(customer),
          C(mission), C(busy_since), C(held), C(callback), C(restarts), C(last_deploy), C(last_deploy_time),
          C(last_backup) and C(key_issued).
        - Each finding has a C(code), a C(verdict), a C(problem), a C(cause) and a C(fix).
      type: dict
    memory:
      description: The same for the memory container, or null where there is none.
      type: dict
    findings:
      description: The findings about the host itself.
      type: list
      elements: dict
    has_repository:
      description: Whether the host has a backup repository.
      type: bool
    backups:
      description: By system, C(last_backup), C(last_proof), C(backup_failure) and C(proof_failure).
      type: dict
    disks:
      description: The C(path), and the C(free) and total C(size) in bytes, of each disk that holds data or images.
      type: list
      elements: dict
    notes:
      description: Remarks on the host as a whole.
      type: list
      elements: str
"""

from ..module_utils._ansible.host_module import Call, run_on_host
from ..module_utils._ansible.options import Options
from ..module_utils._operations.status.survey import survey
from ..module_utils._session.report import Report
from ..module_utils._settings.host import Host
from ..module_utils._settings.status import StatusOptions

OPTIONS = Options(Host, StatusOptions)


def _probe(call: Call) -> Report:
    options = call.read(StatusOptions)
    status = survey(call.host, timeout=options.status_timeout, from_inventory=True)
    status.as_json = options.status_format == "json"
    if failures := options.failures(status.verdicts):
        status.errors.append(", ".join(failures))
    return status


def main() -> None:
    run_on_host(OPTIONS, "status", _probe)


if __name__ == "__main__":
    main()
