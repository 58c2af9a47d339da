"""The firewall rules that Docker does not supply. The `host` role installs them, since that needs root.

A container reaches the host's own addresses through the INPUT chain. There ufw drops its way to memory, and nothing
keeps a customer's brain from the ports that Docker and Tailscale Serve publish for other brains.
"""

from __future__ import annotations

import hashlib
import re
from contextlib import suppress
from pathlib import Path

from .._docker.spec import CUSTOMER_BRIDGE
from .._files.disk import Disk
from .._settings.fields import Invalid
from .._settings.host import Host
from .model import Plan

_UFW_SETTINGS = Path("/etc/ufw/ufw.conf")
_SYSTEMD = Path("/run/systemd/system")
# From brain_port_base up. A fixed range spares each new brain a run as root.
_PORTS_COVERED = 1000


def needs_firewall(host: Host, disk: Disk) -> bool:
    return host.firewall and bool(_reasons(host, disk))


def _reasons(host: Host, disk: Disk) -> list[str]:
    reasons = []
    with suppress(Invalid):
        ufw_is_on = re.search(r"(?m)^ENABLED=[\"']?yes", disk.text(_UFW_SETTINGS) or "")
        if ufw_is_on and any(each.memory != "none" for each in host.present):
            reasons.append("ufw keeps brains from reaching memory")
    if exposes_brains_to_customers(host, disk):
        reasons.append("a customer's brain can reach other brains at the host's own addresses")
    return reasons


def exposes_brains_to_customers(host: Host, disk: Disk) -> bool:
    customers = {each.customer for each in host.present if each.customer}
    if not customers:
        return False
    has_serve = False
    with suppress(Invalid):
        has_serve = bool(host.tailscale_socket) and disk.exists(Path(host.tailscale_socket))
    exposed = (each for each in host.present if (has_serve and each.https) or not re.match(r"127\.|::1$", each.bind))
    return any(customers - {each.customer} for each in exposed)


def unit_name(host: Host) -> str:
    return f"binabik-firewall-{host.prefix.rstrip('-')}.service"


def firewall_files(host: Host) -> dict[Path, str]:
    """A script that can run any number of times, and the unit that runs it at boot."""
    script = Path("/etc/binabik", unit_name(host)).with_suffix(".sh")
    unit = f"""\
[Unit]
Description=Firewall rules for the {host.prefix} containers
After=ufw.service nftables.service netfilter-persistent.service
Before=docker.service

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/sh {script}

[Install]
WantedBy=multi-user.target
"""
    return {script: _script(host), Path("/etc/systemd/system", unit_name(host)): unit}


def _script(host: Host) -> str:
    chain, memory = f"BINABIK-{hashlib.sha256(host.prefix.encode()).hexdigest()[:8]}", host.memory.port
    covered = range(host.port_base, min(host.port_base + _PORTS_COVERED, 65536))
    chosen = {port for each in host.present for port in (each.port, each.https_port) if port and port not in covered}
    ports = [f"{covered[0]}:{covered[-1]}", *map(str, sorted({443, *chosen}))]
    drops = "".join(f"-A {chain} -p tcp --dport {port} -j DROP\n" for port in ports)
    # The drops come before Docker's address translation, which newer engines apply between networks too.
    to_host = f"PREROUTING -i {CUSTOMER_BRIDGE} -p tcp --syn -m addrtype --dst-type LOCAL -j {chain}"
    return f"""\
# Written by binabik.brain.
set -e
iptables-restore --wait --noflush <<RULES
*filter
:{chain} - [0:0]
-A {chain} -i docker0 -p tcp --dport {memory} -j ACCEPT
-A {chain} -i {CUSTOMER_BRIDGE} -p tcp --dport {memory} -j ACCEPT
COMMIT
*mangle
:{chain} - [0:0]
-A {chain} -p tcp --dport {memory} -j RETURN
{drops}COMMIT
RULES
iptables --wait -C INPUT -j {chain} 2>/dev/null || iptables --wait -I INPUT -j {chain}
iptables --wait -t mangle -C {to_host} 2>/dev/null ||
    iptables --wait -t mangle -I {to_host}
"""


def plan_firewall(plan: Plan) -> None:
    host, disk = plan.host, plan.observed.disk
    if not (reasons := _reasons(host, disk)):
        return
    with suppress(Invalid):
        if all(disk.text(path) == text for path, text in firewall_files(host).items()):
            return
    plan.firewall_missing = True
    if not host.firewall:
        return
    if not disk.exists(_SYSTEMD):
        remedy = "this host has no systemd to install the rules with, so add those of docs/customers.md yourself"
    elif plan.request.command == "site" and not plan.request.emergency:
        plan.missing_prerequisites.setdefault("host", []).extend(f"without firewall rules, {why}" for why in reasons)
        return
    else:
        remedy = "run site, which installs the firewall rules"
    for reason in reasons:
        plan.warnings.add("", f"{reason}; {remedy}")
