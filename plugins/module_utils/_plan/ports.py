"""Give each brain a permanent port, and check that new bindings are free before anything is stopped."""

from __future__ import annotations

import itertools
from collections import defaultdict

from .._base.errors import Fault
from .._docker.spec import Binding, Spec
from .._settings.contract import BRAIN_PORT, MEMORY
from .._tailscale.serve import ports_in_use
from .model import REMOVE, START, SWAPS, Plan


def front_binding(spec: Spec) -> Binding | None:
    """The binding that the host itself reaches the container's service at."""
    return min(
        spec.ports,
        key=lambda each: (each.container_port != BRAIN_PORT, each.local_address != "127.0.0.1"),
        default=None,
    )


def assign_ports(plan: Plan) -> dict[str, int]:
    observed, present = plan.observed, plan.host.present
    kept = {name: record.port for name, record in observed.state.instances.items() if record.port}
    kept.update(
        {name: front.port for name, live in observed.fleet.containers.items() if (front := front_binding(live.spec))}
    )
    ports = {instance.name: instance.port for instance in present if instance.port}
    holders = {port: name for name, port in ports.items()}
    for instance in present:
        if instance.name in ports or (port := kept.get(instance.name)) is None:
            continue
        if port not in holders:
            ports[instance.name], holders[port] = port, instance.name
        elif instance.name in observed.fleet.containers:
            ports[instance.name] = port
            plan.refuse(Fault(holders[port], "port", f"{port} belongs to {instance.name}; pick another"))
    if len(ports) == len(present):
        return ports
    taken = {*holders, *kept.values(), plan.host.memory.port, *(instance.https_port for instance in present)}
    taken.update(binding.port for binding, _ in _bindings_in_use(plan))
    taken.update(ports_in_use(observed.tailnet.config) if observed.tailnet else ())
    free = (port for port in itertools.count(plan.host.port_base) if port not in taken)
    for instance in present:
        if instance.name not in ports:
            ports[instance.name] = next(free)
            if ports[instance.name] > 65535:
                plan.refuse(Fault(instance.name, "port", "no port is free from brain_port_base up; lower it"))
    return ports


def check_bindings(plan: Plan) -> None:
    """Creating a container does not reserve its port, and a start that loses it leaves the brain down."""
    starting = [step for step in plan.steps if step.action in (*SWAPS, START)]
    in_use = defaultdict(list)
    for binding, holder in _bindings_in_use(plan) if starting else ():
        in_use[binding.port].append((binding, holder))
    leaving = [port for step in plan.steps if step.action == REMOVE and step.live for port in step.live.spec.ports]
    for step in starting:
        own = (*leaving, *(step.live.spec.ports if step.live and step.live.status not in ("exited", "created") else ()))
        for binding in step.result.ports if step.result else ():
            if plan.observed.tailnet and binding.address in plan.observed.tailnet.own_addresses:
                plan.warnings.add(
                    step.name, "is bound to a tailnet address, so it stays down if Docker boots before Tailscale"
                )
            if binding.address != plan.observed.fleet.gateway and not plan.observed.has_address(binding.address):
                key = "brain_memory.bind" if step.name == MEMORY else "bind"
                plan.refuse(
                    Fault(step.name, key, f"{binding.address} is not an address of this host; pick one that is")
                )
            other_holders = (
                holder
                for other, holder in in_use[binding.port]
                if other.overlaps(binding) and not _overlaps_any(other, own)
            )
            if other_holder := next(other_holders, None):
                key = "brain_memory.port" if step.name == MEMORY else "port"
                plan.refuse(
                    Fault(step.name, key, f"{binding.port} is held by {other_holder}; free it, or pick another")
                )


def _overlaps_any(binding: Binding, own: tuple[Binding, ...]) -> bool:
    return any(binding.overlaps(each) for each in own)


def _bindings_in_use(plan: Plan) -> list[tuple[Binding, str]]:
    observed = plan.observed
    # tailscaled listens on the ports that we serve, and lets go of one when a brain needs it on every address.
    serving = (
        {(address, int(port)) for address in observed.tailnet.own_addresses for port in observed.state.serve}
        if observed.tailnet
        else set()
    )
    return [
        *(
            (binding, f"the container {listed.name}")
            for listed in observed.fleet.everything
            for binding in listed.ports
        ),
        *((binding, "another process") for binding in observed.listeners() if binding[:2] not in serving),
    ]
