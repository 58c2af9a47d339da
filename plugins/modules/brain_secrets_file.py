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
author: The binabik.brain maintainers (@binabik)
extends_documentation_fragment:
  - binabik.brain._host
attributes:
  check_mode:
    support: full
  diff_mode:
    support: full
options:
  name:
    description: The instance. If O(instances) gives it a C(secrets_file), that file is written.
    type: str
    required: true
  secrets:
    description: The variables, as a mapping of text values. Required; an empty mapping removes them all.
    type: raw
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
actions:
  description: The change, by key name.
  returned: success
  type: list
  elements: str
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._ansible import boot  # noqa: F401
from ..module_utils._ansible.host_module import HOST_OPTIONS, Call, result_of, run
from ..module_utils._operations.secrets_file import write_secrets_file


def _write(call: Call) -> dict[str, Any]:
    path, report = write_secrets_file(call.host, call.request, call.params["name"], call.params["secrets"])
    return {**result_of(report), "path": str(path)}


def main() -> None:
    options = {"name": {"type": "str", "required": True}, "secrets": {"type": "raw", "no_log": True}}
    run(AnsibleModule({**HOST_OPTIONS, **options}, supports_check_mode=True), "brain_secrets_file", _write)


if __name__ == "__main__":
    main()
