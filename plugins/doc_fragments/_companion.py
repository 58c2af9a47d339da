"""The options of the companion systems' modules. SYSTEM is for those that serve either."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  settings:
    description:
      - The system's settings as a mapping of the role's variables, without their C(brain_v42_) or C(agentibrain_).
      - Left out, they are those variables.
    type: raw
"""

    SYSTEM = r"""
options:
  system:
    description: The system.
    type: str
    choices: [brain_v42, agentibrain]
    required: true
"""
