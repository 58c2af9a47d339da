"""Documentation that several modules share."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options: {}
attributes:
  check_mode:
    description: Can predict its changes without making them.
  diff_mode:
    description: Says what changed, or would change, in diff mode. A secret shows as its name only.
"""

    SEALED = r"""
options:
  sealed:
    description: Set by the module's action plugin, which packs the options that may hold secrets into it. Leave it out.
    type: str
"""

    REPORT_LACKS = r"""
options:
  report_lacks:
    description: Whether a host that is not prepared returns RV(lacks) and does not fail.
    type: bool
    default: false
"""
