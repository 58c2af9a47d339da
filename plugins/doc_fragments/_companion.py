"""The options of the modules that serve either companion system."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  system:
    description: The system.
    type: str
    choices: [brain_v42, agentibrain]
    required: true
  settings:
    description:
      - The system's settings as a mapping, with the names that the role's variables have after C(<system>_).
      - Left out, they are those variables.
    type: raw
"""
