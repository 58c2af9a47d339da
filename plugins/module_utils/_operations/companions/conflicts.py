"""What keeps a companion system from being deployed: a paused container, a taken port, a second copy, lost data."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from ..._base.errors import Fault
from ..._docker.spec import HELPER_LABEL, PREFIX_LABEL
from ..._session.observe import listeners
from .service import Service
from .stack import Stack

_UPSTREAM_NAMES = ("agentibrain_", "brain-v42-")


def conflicts(stack: Stack, services: Sequence[Service], *, check_data: bool) -> Iterator[Fault]:
    for name, container in stack.live.items():
        if container.status == "paused":
            yield Fault(stack.system, name, f"it is paused, so it cannot be checked; `docker unpause {container.name}`")
    yield from _port_faults(stack, services)
    yield from _second_copy_faults(stack, services)
    if check_data:
        yield from _missing_data_faults(stack, services)


def _port_faults(stack: Stack, services: Sequence[Service]) -> Iterator[Fault]:
    ours = {each.id for each in stack.live.values()}
    own = [port for each in stack.all_containers if each.id in ours for port in each.ports]
    taken = [
        (port, f"the container {each.name}")
        for each in stack.all_containers
        if each.id not in ours
        for port in each.ports
    ]
    taken += [(port, "another process") for port in listeners() if not any(map(port.overlaps, own))]
    for service in services:
        for port in service.ports:
            if holder := next((holder for other, holder in taken if other.overlaps(port)), None):
                yield Fault(
                    stack.system, service.name, f"port {port.port} is held by {holder}; free it, or pick another"
                )
        taken += [(port, service.name) for port in service.ports]


def _second_copy_faults(stack: Stack, services: Sequence[Service]) -> Iterator[Fault]:
    # People may mount a vault in an editor or a file sync. Only another copy of the system must stay away.
    data = {mount.source for service in services for mount in service.data}
    for each in stack.all_containers:
        is_copy = PREFIX_LABEL in each.labels or each.name.startswith(_UPSTREAM_NAMES)
        if (
            each.active
            and is_copy
            and HELPER_LABEL not in each.labels
            and not stack.service_of(each)
            and (shared := data & each.writes_to)
        ):
            yield Fault(stack.system, "", f"the running container {each.name} writes to {min(shared)}; stop it")


def _missing_data_faults(stack: Stack, services: Sequence[Service]) -> Iterator[Fault]:
    """A service that had data must not come up empty, unless a backup is about to fill it."""
    for service in (each for each in services if each.name in stack.live):
        live = stack.live[service.name]
        for mount in (each for each in service.data if not Path(each.source).exists()):
            if (before := live.spec.source_of(mount.target)) == mount.source:
                remedy = f"bring it back, restore a backup, or remove the container {live.name} to start empty"
                yield Fault(stack.system, service.name, f"{before} is gone; {remedy}")
            elif before:
                yield Fault(stack.system, service.name, f"its data is in {before}; move it to {mount.source}")
