"""The options of the modules that build."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  rebuild:
    description: Build even if the sources are unchanged, and without the cache. It takes up a changed base image.
    type: bool
    default: false
  builds:
    description: Set by the action plugin, to false on each host that pulls what the C(builder) of O(sources) pushes.
    type: bool
    default: true
  pending_images:
    description: Set by the action plugin in check mode, to the references that the builder would have pushed by now.
    type: list
    elements: str
    default: []
notes:
  - Building needs git and the docker command on the host. It uses buildx where that is installed.
"""
