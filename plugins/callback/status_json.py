# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

# ruff: noqa: E402 (Ansible wants the documentation first)

from __future__ import annotations

DOCUMENTATION = r"""
name: status_json
type: stdout
short_description: Print the fleet's status as one JSON document that can be piped
version_added: 0.2.0
author: The binabik.brain maintainers (@binabik)
description:
  - For the playbook C(binabik.brain.status). Standard output gets the JSON alone, and the usual output goes to
    standard error.
extends_documentation_fragment:
  - ansible.builtin.default_callback
  - ansible.builtin.result_format_callback
"""

import json
import sys
from typing import Any

from ansible.plugins.callback import default


class CallbackModule(default.CallbackModule):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "stdout"
    CALLBACK_NAME = "binabik.brain.status_json"

    def __init__(self) -> None:
        super().__init__()
        # Action plugins print too, so diverting this callback's own output would not be enough.
        self._stdout, sys.stdout = sys.stdout, sys.stderr
        self._fleet: object = None

    def v2_runner_on_ok(self, result: Any) -> None:
        self._fleet = result.result.get("fleet", self._fleet)
        super().v2_runner_on_ok(result)

    def v2_playbook_on_stats(self, stats: Any) -> None:
        super().v2_playbook_on_stats(stats)
        if self._fleet:
            print(json.dumps(self._fleet, indent=2), file=self._stdout, flush=True)
