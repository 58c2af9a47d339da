#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: brain_hold
short_description: Keep brains, or a whole host, from being stopped for a while
version_added: 0.2.0
description:
  - Holds the brains in O(only), or the whole host if that is empty. Until the hold ends, every run defers a change
    that would stop them, and shows who holds them and why.
  - It restarts nothing, and does not wait for a deploy that is under way.
extends_documentation_fragment: binabik.brain._module.brain_hold
"""

EXAMPLES = r"""
- name: Keep acme up through a customer's demo
  binabik.brain.brain_hold:
    only: [acme]
    hold_for: 2h
    hold_reason: demo for the plant manager

- name: Release it
  binabik.brain.brain_hold:
    only: [acme]
    state: released
"""

RETURN = ""

from dataclasses import replace

from ..module_utils._ansible.host_module import Call, run_on_host
from ..module_utils._ansible.options import Options, option
from ..module_utils._operations.holds import place_hold, release_hold
from ..module_utils._session.prerequisites import layout_of
from ..module_utils._session.report import Report
from ..module_utils._settings.holds import HoldOptions
from ..module_utils._settings.host import Host

OPTIONS = Options(
    Host,
    HoldOptions,
    state=option("str", "Whether to place the hold or to end it.", choices=["held", "released"], default="held"),
)


def _hold(call: Call) -> Report:
    layout = layout_of(call.host)
    if call.params["state"] == "released":
        return release_hold(layout, replace(call.request, command="release"), call.host.only)
    return place_hold(layout, call.request, call.host.only, call.read(HoldOptions))


def main() -> None:
    run_on_host(OPTIONS, "hold", _hold)


if __name__ == "__main__":
    main()
