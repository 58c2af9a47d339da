"""Which containers an update is about, and which image each gets."""

from __future__ import annotations

from .._settings.contract import MEMORY
from .._settings.host import Host


def references_of(host: Host) -> dict[str, str]:
    """The image reference of each brain, and of memory if a brain uses it or the run names it."""
    references = {instance.name: host.image_of(instance) for instance in host.present}
    if MEMORY in host.only or any(instance.memory != "none" for instance in host.present):
        references[MEMORY] = host.memory.image
    return references


def affected(host: Host) -> tuple[list[str], dict[str, str]]:
    """The names that an update takes, and why it leaves each of the others."""
    held = {instance.name for instance in host.present if host.holds(instance)}
    names = references_of(host)
    left = {
        name: "held" if host.selects(name) else "not named" for name in names if name in held or not host.selects(name)
    }
    return [name for name in names if name not in left], left
