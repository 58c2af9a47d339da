"""Decide which Serve port fronts which brain, and the address to give people for each."""

from __future__ import annotations

import ipaddress
from collections.abc import Mapping

from .._base.errors import Fault
from .._docker.spec import WILDCARDS, Binding, Spec
from .._settings.contract import MEMORY
from .._settings.instance import Instance
from .._tailscale import serve
from .._tailscale.localapi import Tailnet
from .memory import accepted_tokens
from .model import Plan, ServePlan
from .ports import front_binding

# Serve entries by port: (instance, target).
Entries = dict[int, tuple[str, str]]
_NO_HTTPS = "HTTPS is not enabled on this tailnet; turn on HTTPS Certificates under DNS in the Tailscale admin console"


def target_of(name: str, binding: Binding) -> str:
    """What Serve forwards to, for one container."""
    return (serve.TCP if name == MEMORY else "http://") + binding.local_authority


def targets(entries: Entries) -> dict[int, str]:
    return {port: target for port, (_, target) in entries.items()}


def stored_entries(stored: Mapping[str, list[str]]) -> Entries:
    return {int(port): (name, target) for port, (name, target) in stored.items()}


def urls_of(
    specs: Mapping[str, Spec], tailnet: Tailnet | None, entries: Entries, *, predicted: bool = False
) -> dict[str, str]:
    """The URL to open for each container: on the tailnet where Serve really fronts it, else its own port."""
    urls = {}
    for name, spec in specs.items():
        if binding := front_binding(spec):
            urls[name] = f"http://{binding.local_authority}/{'sse' * (name == MEMORY)}"
    if tailnet is None or tailnet.obstacle:
        return urls
    for port, (name, target) in sorted(entries.items(), reverse=True):
        if name in urls and (predicted or serve.serves(tailnet.config, tailnet.name, port, target)):
            https = f"https://{tailnet.name}{'' if port == 443 else f':{port}'}/"
            urls[name] = f"http://{tailnet.name}:{port}/sse" if name == MEMORY else https
    return urls


def callback_url(spec: Spec, url: str) -> str:
    """Where a brain's robot has to post its spend and events, given the brain's URL. Empty if it can reach none."""
    binding = front_binding(spec)
    if url.startswith("https://"):
        return f"{url}api/agent"
    if binding is None:
        return ""
    if binding.address in WILDCARDS:
        return f"http://<this host>:{binding.port}/api/agent"
    is_on_this_host = spec.hosts.get(spec.env.get("ROBOT_HOST", "")) == "host-gateway"
    if ipaddress.ip_address(binding.address).is_loopback and not is_on_this_host:
        return ""
    return f"http://{binding.local_authority}/api/agent"


def collides_with_serve(binding: Binding, tailnet: Tailnet | None) -> bool:
    """tailscaled listens on each served port at the node's own addresses, so a container cannot have both."""
    return binding.address in WILDCARDS or (tailnet is not None and binding.address in tailnet.own_addresses)


def plan_serve(plan: Plan, specs: Mapping[str, Spec]) -> ServePlan:
    """`specs` are the containers that exist after the run."""
    tailnet, owned = plan.observed.tailnet, stored_entries(plan.observed.state.serve)
    wanting_https = [
        instance.name for instance in plan.host.present if instance.asks_for_https and instance.name in specs
    ]
    if tailnet is None:
        return ServePlan(owned, owned)
    wanted = _PortAssignment(plan, tailnet, specs, owned).entries()
    after = serve.edited(tailnet.config, tailnet.name, targets(owned), targets(wanted))
    new_https = any(owned.get(port) != entry and entry[0] != MEMORY for port, entry in wanted.items())
    if obstacle := tailnet.obstacle or (_NO_HTTPS if new_https and not tailnet.https else ""):
        if wanted != owned and (wanting_https or any(name != MEMORY for name, _ in owned.values())):
            plan.refuse(Fault("", "HTTPS", f"{obstacle}. To deploy without Serve, set brain_tailscale_socket to ''"))
        plan.warnings.add("", f"{obstacle}. Serve was left as it is.")
        return ServePlan(owned, owned)
    causes = [
        f"stop serving {name} on {port}" for port, (name, _) in owned.items() if wanted.get(port, [""])[0] != name
    ]
    causes += [
        f"serve {name} on {port}"
        for port, (name, target) in wanted.items()
        if not serve.serves(tailnet.config, tailnet.name, port, target)
    ]
    if after == {key: value for key, value in tailnet.config.items() if value}:
        return ServePlan(owned, wanted)
    if tailnet.needs_operator:
        plan.missing_prerequisites.setdefault("host", []).append(
            "Tailscale has no operator, so only root may edit Serve"
        )
    return ServePlan(owned, wanted, causes or ["remove our entries under this node's earlier name"])


class _PortAssignment:
    def __init__(self, plan: Plan, tailnet: Tailnet, specs: Mapping[str, Spec], owned: Entries) -> None:
        self.plan, self.tailnet, self.specs, self.owned = plan, tailnet, specs, owned
        self.bindings = {name: binding for name, spec in specs.items() if (binding := front_binding(spec))}
        self.wanted: Entries = {}

    def entries(self) -> Entries:
        host = self.plan.host
        listed = [each for each in host.present if each.name in self.bindings and host.selects(each.name)]
        for instance in listed:
            if port := (443 if instance.primary else instance.https_port):
                self._take_or_refuse(instance, port)
        displaced = self._keep_untouched({instance.name for instance in listed})
        automatic = [each.name for each in listed if each.https and not each.primary and not each.https_port]
        holder = self.owned.get(443, ("", ""))[0]
        reserved = any(each.primary or each.https_port == 443 for each in host.present)
        if holder not in automatic:
            holder = automatic[0] if automatic and not reserved else ""
        if holder and self._take(holder, 443):
            automatic.remove(holder)
        for name in automatic + displaced:
            binding = self.bindings[name]
            if not collides_with_serve(binding, self.tailnet) and not self._take(name, binding.port):
                self.plan.warnings.add(name, "its port number is taken in Tailscale Serve; set https_port")
        self._forward_memory()
        return self.wanted

    def _forward_memory(self) -> None:
        settings, binding = self.plan.host.memory, self.bindings.get(MEMORY)
        if not binding or binding.address in WILDCARDS or not settings.serve or settings.bind:
            return
        if accepted_tokens(self.specs[MEMORY]) and not self._take(MEMORY, binding.port):
            self.plan.warnings.add(MEMORY, "its port is taken in Tailscale Serve, so robots cannot reach it")

    def _keep_untouched(self, listed: set[str]) -> list[str]:
        """Brains outside the run keep their entries. Returns those that lost theirs to an explicit claim."""
        others = {
            port: name for port, (name, _) in self.owned.items() if name in self.bindings.keys() - listed - {MEMORY}
        }
        return [name for port, name in others.items() if not self._take(name, port)]

    def _take_or_refuse(self, instance: Instance, port: int) -> None:
        key = "primary" if instance.primary else "https_port"
        clash = [
            name
            for name, binding in self.bindings.items()
            if binding.port == port and collides_with_serve(binding, self.tailnet)
        ]
        if clash:
            self.plan.refuse(
                Fault(instance.name, key, f"{clash[0]} is published on {port} at the tailnet address; pick another")
            )
        elif not self._take(instance.name, port):
            problem = (
                f"Serve port {port} holds an entry that is not ours; remove it with `tailscale serve`, or pick another"
            )
            self.plan.refuse(Fault(instance.name, key, problem))

    def _take(self, name: str, port: int) -> bool:
        target = target_of(name, self.bindings[name])
        found = serve.target_at(self.tailnet.config, self.tailnet.name, port)
        ours = (target, *self.owned.get(port, ())[1:])
        if port in self.wanted or (found is not None and not any(serve.same_target(found, each) for each in ours)):
            return False
        self.wanted[port] = (name, target)
        return True
