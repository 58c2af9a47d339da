"""Which directories running containers really have. Docker remembers only the path that each had at its start."""

from __future__ import annotations

from .._files.disk import Location, mount_table
from .engine import Engine
from .fleet import Fleet
from .spec import HELPER_LABEL


def mounted_directories(engine: Engine, fleet: Fleet) -> dict[str, dict[str, Location]]:
    """By container id and by the source of each writable mount. It leaves out what the kernel does not show us."""
    known, found = {container.id: container for container in fleet.containers.values()}, {}
    for listed in fleet.everything:
        if not (listed.active and listed.writes_to) or HELPER_LABEL in listed.labels:
            continue
        if (container := known.get(listed.id) or engine.inspect(listed.id)) and container.is_up:
            table = mount_table(container.inspected["State"]["Pid"])
            writable = (mount for mount in container.spec.mounts if not mount.read_only)
            found[listed.id] = {mount.source: table[mount.target] for mount in writable if mount.target in table}
    return found
