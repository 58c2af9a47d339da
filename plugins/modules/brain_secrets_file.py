#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: brain_secrets_file
short_description: Write one brain's secrets file
version_added: 0.1.0
description:
  - Sets keys in C(secrets/<name>.env), mode 0600, under the host lock. Comments and the keys of others stay.
  - A key that an earlier call set and this one leaves out is removed. A value that someone changed by hand is refused
    unless O(overwrite) names it.
  - It restarts nothing. The next run of M(binabik.brain.brain_host) recreates the brain.
extends_documentation_fragment: binabik.brain._module.brain_secrets_file
"""

EXAMPLES = r"""
- name: Give acme its own operator key
  binabik.brain.brain_secrets_file:
    name: acme
    secrets:
      OPERATOR_KEY: "{{ vault_acme_operator_key }}"
"""

RETURN = r"""
path:
  description: The file.
  returned: success
  type: str
"""

from typing import Any

from ..module_utils._ansible.host_module import Call, run_on_host
from ..module_utils._ansible.options import Options, option
from ..module_utils._ansible.results import result_of
from ..module_utils._operations.secrets_file import write_secrets_file
from ..module_utils._settings.host import Host

OPTIONS = Options(
    Host,
    name=option(
        "str", "The instance. If O(instances) gives it a C(secrets_file), that file is written.", required=True
    ),
    secrets=option("raw", "The variables, as a mapping. Required; an empty one removes them all.", no_log=True),
)


def _write(call: Call) -> dict[str, Any]:
    path, report = write_secrets_file(call.host, call.request, call.params["name"], call.params["secrets"])
    return result_of(report, path=str(path))


def main() -> None:
    run_on_host(OPTIONS, "brain_secrets_file", _write)


if __name__ == "__main__":
    main()
